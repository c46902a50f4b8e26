// The start time and length of a recording, as both lists of recordings show them.

/** Return [start time, length]. `summary` is null until the server has read the file. */
export function formatRecordingSummary(summary) {
  if (summary?.duration_s == null) return summary ? ["–", "–"] : ["…", "…"];
  const seconds = Math.round(summary.duration_s);
  const options = { month: "short", day: "numeric", hour: "2-digit", minute: "2-digit" };
  return [
    new Date(1000 * summary.start_time_s).toLocaleString([], options),
    `${Math.floor(seconds / 60)}:${String(seconds % 60).padStart(2, "0")}`,
  ];
}
