package frc.robot.subsystems.vision;

import frc.robot.WaldoCamera;
import frc.robot.WaldoLocalizer;
import java.util.Arrays;
import java.util.List;
import java.util.function.Supplier;
import org.wpilib.math.geometry.Pose2d;
import org.wpilib.math.geometry.Rotation2d;

/** One Waldo camera, for AdvantageKit's vision template. Copy it next to VisionIO.java. */
public class VisionIOWaldo implements VisionIO {
  private final WaldoCamera camera;
  private final WaldoLocalizer localizer;
  private final Supplier<Pose2d> poseSupplier;

  /** poseSupplier gives the pose estimator's pose, which is published as Waldo's odometry. */
  public VisionIOWaldo(String name, Supplier<Pose2d> poseSupplier) {
    this.camera = new WaldoCamera(name);
    this.localizer = new WaldoLocalizer(name);
    this.poseSupplier = poseSupplier;
  }

  @Override
  public void updateInputs(VisionIOInputs inputs) {
    localizer.publishOdometry(poseSupplier.get());
    inputs.connected = camera.latest().isPresent();
    inputs.latestTargetObservation =
        camera
            .best()
            .filter(target -> !Double.isNaN(target.yawLeftDeg()))
            .map(target -> makeTargetObservation(-target.yawLeftDeg(), target.pitchUpDeg()))
            .orElse(makeTargetObservation(0, 0));
    List<WaldoLocalizer.Observation> observations = localizer.readObservations();
    inputs.poseObservations =
        observations.stream()
            .map(VisionIOWaldo::makePoseObservation)
            .toArray(PoseObservation[]::new);
    inputs.tagIds =
        observations.stream()
            .flatMapToInt(observation -> Arrays.stream(observation.tagIds()))
            .distinct()
            .toArray();
  }

  private static TargetObservation makeTargetObservation(double rightDeg, double upDeg) {
    return new TargetObservation(Rotation2d.fromDegrees(rightDeg), Rotation2d.fromDegrees(upDeg));
  }

  private static PoseObservation makePoseObservation(WaldoLocalizer.Observation observation) {
    return new PoseObservation(
        observation.captureTimeS(),
        observation.pose(),
        0.0, // The ambiguity: Waldo publishes no pose for an ambiguous view.
        observation.tagIds().length,
        observation.meanTagDistanceM(),
        PoseObservationType.MEGATAG_1); // The template uses this type's heading.
  }
}
