package frc.robot;

import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import java.util.Optional;
import org.wpilib.networktables.DoubleArraySubscriber;
import org.wpilib.networktables.NetworkTableInstance;
import org.wpilib.networktables.PubSubOption;
import org.wpilib.networktables.TimestampedDoubleArray;
import org.wpilib.system.Timer;

/**
 * One value of a frame, pose or clusters topic. The capture time is on the robot's clock, and is
 * already corrected for latency.
 */
public record WaldoArray(double captureTimeS, double[] header, List<double[]> rows) {
  /** The default options deliver one value per 100 ms, and omit repeated values. */
  static final PubSubOption[] OPTIONS = {
    PubSubOption.periodic(0.004), PubSubOption.SEND_ALL, PubSubOption.KEEP_DUPLICATES
  };

  private static final double TICKS_PER_S = 1e9;
  /** A frozen coprocessor's last value stays in NetworkTables, so older values are ignored. */
  private static final double MAX_AGE_S = 0.25;

  public static DoubleArraySubscriber subscribe(String topicName) {
    return NetworkTableInstance.getDefault()
        .getDoubleArrayTopic(topicName)
        .subscribe(new double[0], OPTIONS);
  }

  /** Returns nothing if the value is stale, or is not valid. */
  public static Optional<WaldoArray> parse(TimestampedDoubleArray timestamped) {
    double[] values = timestamped.value;
    double captureTimeS = timestamped.timestamp / TICKS_PER_S;
    double ageS = Timer.getMonotonicTimestamp() - captureTimeS;
    // Each array begins with: version, header_length, row_length, row_count.
    if (values.length < 4 || values[0] != 1 || Math.abs(ageS) > MAX_AGE_S) {
      return Optional.empty();
    }
    int headerLength = (int) values[1];
    int rowLength = (int) values[2];
    List<double[]> rows = new ArrayList<>();
    for (int rowIndex = 0; rowIndex < values[3]; rowIndex++) {
      int start = headerLength + rowIndex * rowLength;
      rows.add(Arrays.copyOfRange(values, start, start + rowLength));
    }
    return Optional.of(new WaldoArray(captureTimeS, Arrays.copyOf(values, headerLength), rows));
  }
}
