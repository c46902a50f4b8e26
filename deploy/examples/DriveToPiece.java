package frc.robot;

import java.util.Comparator;
import java.util.Optional;
import java.util.function.Consumer;
import java.util.function.DoubleFunction;
import java.util.stream.Stream;
import org.wpilib.command2.Command;
import org.wpilib.command2.Subsystem;
import org.wpilib.math.geometry.Pose2d;
import org.wpilib.math.geometry.Translation2d;
import org.wpilib.math.kinematics.ChassisVelocities;
import org.wpilib.system.Timer;

/** Waits for a game piece, drives to it, and ends on reaching or losing it. It needs a mount. */
public final class DriveToPiece extends Command {
  private static final double SPEED_M_PER_S = 1.0;
  /** Proportional gain: angular velocity in rad/s per radian of bearing error. */
  private static final double TURN_GAIN_PER_S = 3.0;
  /** Measured from the robot's centre. */
  static final double ARRIVAL_DISTANCE_M = 0.25;
  /** Within this distance, the bumper may occlude the piece. */
  private static final double BLIND_ZONE_M = 1.0;
  /** How long to continue without a detection, inside the blind zone. */
  private static final double BLIND_ZONE_TIMEOUT_S = 2.0;
  /** How long to continue without a detection, outside the blind zone. */
  private static final double TARGET_TIMEOUT_S = 0.4;
  /** A detection within this distance of the tracked piece updates its position. */
  static final double MAX_MATCH_DISTANCE_M = 0.5;

  private final WaldoCamera camera;
  private final DoubleFunction<Optional<Pose2d>> poseAt;
  private final Consumer<ChassisVelocities> drive;

  /** In field coordinates, so it stays valid while the robot moves without seeing it. */
  private Translation2d piece;

  private double lastSeenS;
  private boolean finished;

  /** poseAt is a pose estimator's sampleAt. drive takes velocities relative to the robot. */
  public DriveToPiece(
      WaldoCamera camera,
      DoubleFunction<Optional<Pose2d>> poseAt,
      Consumer<ChassisVelocities> drive,
      Subsystem... requirements) {
    this.camera = camera;
    this.poseAt = poseAt;
    this.drive = drive;
    addRequirements(requirements);
  }

  /** Returns the robot-relative velocities that turn toward a field position and approach it. */
  static ChassisVelocities computeVelocities(Pose2d pose, Translation2d goal) {
    Translation2d offset =
        goal.minus(pose.getTranslation()).rotateBy(pose.getRotation().unaryMinus());
    double bearingRad = Math.atan2(offset.getY(), offset.getX());
    double forwardMPerS = SPEED_M_PER_S * Math.max(0, Math.cos(bearingRad));
    return new ChassisVelocities(forwardMPerS, 0, TURN_GAIN_PER_S * bearingRad);
  }

  @Override
  public void initialize() {
    piece = null;
    finished = false;
  }

  @Override
  public void execute() {
    // The robot has moved since the frame was captured, so use its pose at that time.
    camera.latest().ifPresent(
        result ->
            poseAt.apply(result.captureTimeS())
                .ifPresent(capturePose -> updatePiecePosition(result, capturePose)));
    double nowS = Timer.getMonotonicTimestamp();
    Pose2d pose = poseAt.apply(nowS).orElse(null);
    if (piece == null || pose == null) {
      drive.accept(new ChassisVelocities());
      return;
    }
    double distanceM = piece.getDistance(pose.getTranslation());
    double timeoutS = distanceM < BLIND_ZONE_M ? BLIND_ZONE_TIMEOUT_S : TARGET_TIMEOUT_S;
    finished = distanceM < ARRIVAL_DISTANCE_M || nowS - lastSeenS > timeoutS;
    drive.accept(computeVelocities(pose, piece));
  }

  @Override
  public boolean isFinished() {
    return finished;
  }

  @Override
  public void end(boolean interrupted) {
    drive.accept(new ChassisVelocities());
  }

  private void updatePiecePosition(WaldoCamera.Result result, Pose2d capturePose) {
    Stream<Translation2d> positions =
        result.targets().stream()
            .filter(target -> !Double.isNaN(target.xM()))
            .map(target -> new Translation2d(target.xM(), target.yM()))
            .map(offset -> offset.rotateBy(capturePose.getRotation()))
            .map(capturePose.getTranslation()::plus);
    Optional<Translation2d> match =
        piece == null
            ? positions.findFirst()
            : positions
                .filter(position -> position.getDistance(piece) < MAX_MATCH_DISTANCE_M)
                .min(Comparator.comparingDouble(piece::getDistance));
    if (match.isPresent()) {
      piece = match.get();
      lastSeenS = result.captureTimeS();
    }
  }
}
