package frc.robot;

import java.util.List;
import java.util.Optional;
import org.wpilib.networktables.DoubleArraySubscriber;
import org.wpilib.networktables.DoublePublisher;
import org.wpilib.networktables.NetworkTableInstance;

/** Reads one Waldo camera's targets. */
public final class WaldoCamera {
  /**
   * Pixels, degrees from the camera's axis, and metres from the robot. An unknown id is -1, and any
   * other unknown value is NaN.
   */
  public record Target(
      double x, double y, double width, double height, double score,
      int classId, int trackId, int tagId,
      double yawLeftDeg, double pitchUpDeg, double xM, double yM) {}

  /**
   * The targets of one frame, best first. The capture time is on the robot's clock, and is already
   * corrected for latency.
   */
  public record Result(double captureTimeS, int pipeline, List<Target> targets) {}

  private final DoubleArraySubscriber frame;
  private final DoublePublisher pipeline;

  /** Reads the selected pipeline. */
  public WaldoCamera(String name) {
    this(name, null);
  }

  /** Reads the one of the camera's concurrent_pipelines that has this name. */
  public WaldoCamera(String name, String concurrentPipeline) {
    String table = "/waldo/" + name;
    String subtable = concurrentPipeline == null ? "" : "/pipelines/" + concurrentPipeline;
    frame = WaldoArray.subscribe(table + subtable + "/frame");
    pipeline = NetworkTableInstance.getDefault().getDoubleTopic(table + "/pipeline").publish();
  }

  /** Returns the newest result, or nothing if vision has stopped. */
  public Optional<Result> latest() {
    return WaldoArray.parse(frame.getAtomic()).map(WaldoCamera::parseResult);
  }

  /** Returns the best target, or nothing if there is none or vision has stopped. */
  public Optional<Target> best() {
    return latest().flatMap(result -> result.targets().stream().findFirst());
  }

  public void setPipeline(int index) {
    pipeline.set(index);
  }

  private static Result parseResult(WaldoArray array) {
    List<Target> targets = array.rows().stream().map(WaldoCamera::parseTarget).toList();
    return new Result(array.captureTimeS(), (int) array.header()[6], targets);
  }

  private static Target parseTarget(double[] row) {
    return new Target(
        row[0], row[1], row[2], row[3], row[4],
        parseId(row[5]), parseId(row[6]), parseId(row[7]),
        row[8], row[9], row[10], row[11]);
  }

  private static int parseId(double value) {
    return Double.isNaN(value) ? -1 : (int) value;
  }
}
