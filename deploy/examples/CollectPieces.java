package frc.robot;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.function.Consumer;
import java.util.function.Supplier;
import org.wpilib.command2.Command;
import org.wpilib.command2.Subsystem;
import org.wpilib.math.geometry.Pose2d;
import org.wpilib.math.geometry.Translation2d;
import org.wpilib.math.kinematics.ChassisVelocities;
import org.wpilib.networktables.DoubleArraySubscriber;
import org.wpilib.networktables.NetworkTableInstance;
import org.wpilib.networktables.StructArraySubscriber;

/**
 * Drives to each piece on Waldo's field map, best cluster first, and ends when none is left or the
 * map stops. Robot code must publish its odometry. The path is straight, and avoids no obstacle.
 */
public final class CollectPieces extends Command {
  /** A piece this near to a reached one is skipped. The map may list it until a camera looks. */
  private static final double VISITED_RADIUS_M = 0.2;

  private static final double CLUSTER_MARGIN_M = 0.3;

  private final DoubleArraySubscriber clusters = WaldoArray.subscribe("/waldo/field/clusters");
  private final StructArraySubscriber<Translation2d> pieces =
      NetworkTableInstance.getDefault()
          .getStructArrayTopic("/waldo/field/pieces", Translation2d.struct)
          .subscribe(new Translation2d[0], WaldoArray.OPTIONS);
  private final Supplier<Pose2d> poseSupplier;
  private final Consumer<ChassisVelocities> drive;
  private final List<Translation2d> visited = new ArrayList<>();

  private Translation2d piece;
  private boolean hasStarted;

  /** poseSupplier gives the estimator's pose. drive takes velocities relative to the robot. */
  public CollectPieces(
      Supplier<Pose2d> poseSupplier, Consumer<ChassisVelocities> drive, Subsystem... requirements) {
    this.poseSupplier = poseSupplier;
    this.drive = drive;
    addRequirements(requirements);
  }

  @Override
  public void initialize() {
    piece = null;
    hasStarted = false;
    visited.clear();
  }

  @Override
  public void execute() {
    Pose2d pose = poseSupplier.get();
    Translation2d robotPosition = pose.getTranslation();
    if (piece != null && piece.getDistance(robotPosition) < DriveToPiece.ARRIVAL_DISTANCE_M) {
      visited.add(piece);
      piece = null;
    }
    piece =
        WaldoArray.parse(clusters.getAtomic())
            .map(array -> selectPiece(array.rows(), robotPosition))
            .orElse(null);
    hasStarted |= piece != null;
    drive.accept(
        piece == null ? new ChassisVelocities() : DriveToPiece.computeVelocities(pose, piece));
  }

  @Override
  public boolean isFinished() {
    return hasStarted && piece == null;
  }

  @Override
  public void end(boolean interrupted) {
    drive.accept(new ChassisVelocities());
  }

  /** A cluster's row is: x_m, y_m, count, near_x_m, near_y_m, size_x_m, size_y_m. */
  private Translation2d selectPiece(List<double[]> clusterRows, Translation2d robotPosition) {
    List<Translation2d> candidates = new ArrayList<>(Arrays.asList(pieces.get()));
    // A far cluster has no separate pieces yet, so its near edge is a candidate too.
    clusterRows.forEach(row -> candidates.add(new Translation2d(row[3], row[4])));
    for (Translation2d position : visited) {
      candidates.removeIf(candidate -> candidate.getDistance(position) <= VISITED_RADIUS_M);
    }
    if (piece != null && !candidates.isEmpty()) {
      Translation2d match = piece.nearest(candidates);
      if (match.getDistance(piece) < DriveToPiece.MAX_MATCH_DISTANCE_M) {
        return match;
      }
    }
    for (double[] row : clusterRows) {
      Translation2d center = new Translation2d(row[0], row[1]);
      double radiusM = Math.hypot(row[5], row[6]) + CLUSTER_MARGIN_M;
      List<Translation2d> members =
          candidates.stream().filter(position -> position.getDistance(center) < radiusM).toList();
      if (!members.isEmpty()) {
        return robotPosition.nearest(members);
      }
    }
    return null;
  }
}
