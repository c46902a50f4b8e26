package frc.robot;

import java.util.Arrays;
import java.util.Comparator;
import java.util.List;
import org.wpilib.math.geometry.Pose2d;
import org.wpilib.math.geometry.Pose3d;
import org.wpilib.math.geometry.Rotation3d;
import org.wpilib.math.linalg.Matrix;
import org.wpilib.math.linalg.VecBuilder;
import org.wpilib.math.numbers.N1;
import org.wpilib.math.numbers.N3;
import org.wpilib.networktables.DoubleArraySubscriber;
import org.wpilib.networktables.NetworkTableInstance;
import org.wpilib.networktables.StructPublisher;

/**
 * Exchanges poses between Waldo and a WPILib pose estimator. Call both methods in every loop, after
 * the estimator's update.
 */
public final class WaldoLocalizer {
  // Waldo's fit cannot see an error of the layout, the calibration or the mount, so these add it.
  private static final double SYSTEMATIC_STD_M = 0.02;
  private static final double SYSTEMATIC_STD_DEG = 2.0;

  /** The standard deviations are of x and y in metres, and of the heading in radians. */
  public record Observation(
      Pose3d pose,
      double captureTimeS,
      Matrix<N3, N1> standardDeviations,
      int[] tagIds,
      double meanTagDistanceM) {}

  private final List<DoubleArraySubscriber> subscribers;
  private final StructPublisher<Pose2d> odometry =
      NetworkTableInstance.getDefault()
          .getStructTopic("/waldo/odometry", Pose2d.struct)
          .publish(WaldoArray.OPTIONS);

  public WaldoLocalizer(String... cameraNames) {
    subscribers =
        Arrays.stream(cameraNames)
            .map(name -> WaldoArray.subscribe("/waldo/" + name + "/pose"))
            .toList();
  }

  /** Returns all cameras' new poses, oldest first: an estimator discards later ones. */
  public List<Observation> readObservations() {
    return subscribers.stream()
        .flatMap(subscriber -> Arrays.stream(subscriber.readQueue()))
        .flatMap(timestamped -> WaldoArray.parse(timestamped).stream())
        .filter(array -> !array.rows().isEmpty()) // A frame without a pose has no tag rows.
        .map(WaldoLocalizer::parseObservation)
        .sorted(Comparator.comparingDouble(Observation::captureTimeS))
        .toList();
  }

  /** Sends the estimator's pose. It improves Waldo's poses, and the field map needs it. */
  public void publishOdometry(Pose2d pose) {
    odometry.set(pose);
  }

  private static Observation parseObservation(WaldoArray array) {
    double[] header = array.header();
    Rotation3d rotation =
        new Rotation3d(
            Math.toRadians(header[10]), Math.toRadians(header[11]), Math.toRadians(header[12]));
    return new Observation(
        new Pose3d(header[7], header[8], header[9], rotation),
        array.captureTimeS(),
        VecBuilder.fill(
            Math.hypot(header[13], SYSTEMATIC_STD_M),
            Math.hypot(header[14], SYSTEMATIC_STD_M),
            Math.toRadians(Math.hypot(header[15], SYSTEMATIC_STD_DEG))),
        array.rows().stream().mapToInt(row -> (int) row[0]).toArray(),
        array.rows().stream().mapToDouble(row -> row[1]).average().orElseThrow());
  }
}
