// The daemon's decisions and reasons, in plain words.

const number = (value) => value?.toFixed(1);

export function whoSpeaks({ decision, speaker }) {
  return { identified: speaker, unknown: "Unknown", not_enough_speech: "Too little speech" }[decision];
}

export function whyUnknown({ decision, reason, candidate, score, threshold, runner_up }) {
  if (decision === "not_enough_speech") return "It was too short, or it was not speech.";
  const belowThreshold =
    score < 0
      ? "This does not sound like anyone who is enrolled."
      : `It sounds most like ${candidate}, but scores ${number(score)} and needs ${number(threshold)}. More speech may settle it.`;
  return {
    below_threshold: belowThreshold,
    close_runner_up: `It could be ${candidate} or ${runner_up?.speaker}.`,
    may_be_last_speaker: `It sounds like ${candidate}, but may still be the last speaker.`,
    recent_speech_differs: `It began like ${candidate}, but the latest words did not.`,
    several_voices: "More than one person speaks.",
    nobody_enrolled: "Nobody is enrolled yet.",
    forgotten: "The speaker has just been forgotten.",
  }[reason];
}

const VERDICTS = {
  accept: ["accepted", "good"],
  reject: ["rejected", "bad"],
  inconclusive: ["not sure yet", "fair"],
  not_enough_speech: ["waiting for speech", ""],
  not_enrolled: ["not enrolled", "fair"],
};

export const plain = (word) => word?.replaceAll("_", " ");

export function verdict({ decision, reason, final }) {
  const [words, style] = VERDICTS[decision];
  const why = reason && reason !== "below_threshold" ? ` (${plain(reason)})` : "";
  return [(final ? words.replace(" yet", "").replace("waiting for", "too little") : words) + why, style];
}
