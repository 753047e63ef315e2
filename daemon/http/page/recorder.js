// Records from the browser's microphone, with a level meter and a rough count of the speech.

const STEP_MS = 50;
const LONGEST_MS = 120_000;
const OVER_FLOOR_DB = 12;
const REFUSALS = {
  NotAllowedError: "the microphone was refused. Allow it for this page, by the icon beside the address, or use a file instead",
  NotFoundError: "this device has no microphone. Plug one in, or use a file instead",
  NotReadableError: "another program holds the microphone. Close it, or use a file instead",
};

async function openMicrophone() {
  if (!navigator.mediaDevices) {
    throw new Error("browsers allow the microphone only over HTTPS or on localhost. Use a file or a room instead");
  }
  // The browser's own processing would change the voice.
  const audio = { echoCancellation: false, noiseSuppression: false, autoGainControl: false, channelCount: 1 };
  return navigator.mediaDevices.getUserMedia({ audio }).catch((error) => {
    throw new Error(REFUSALS[error.name] ?? `the microphone cannot be opened (${error.name}). Use a file instead`);
  });
}

// Gives the recording once it holds `wantedS` of speech, or when `stop` is signalled.
export async function record(wantedS, onProgress, stop) {
  const stream = await openMicrophone();
  const context = new AudioContext();
  const analyser = new AnalyserNode(context);
  context.createMediaStreamSource(stream).connect(analyser);
  const [recorder, samples] = [new MediaRecorder(stream, { audioBitsPerSecond: 128_000 }), new Float32Array(analyser.fftSize)];
  const recording = new Promise((resolve) => (recorder.ondataavailable = (event) => resolve(event.data)));
  recorder.start();
  let [speechS, floorDb, before] = [0, 0, performance.now()];
  for (const began = before; speechS < wantedS && !stop.aborted && before - began < LONGEST_MS; ) {
    await new Promise((resolve) => setTimeout(resolve, STEP_MS));
    analyser.getFloatTimeDomainData(samples);
    const levelDb = 20 * Math.log10(Math.max(...samples.map(Math.abs)) + 1e-4);
    floorDb = Math.min(floorDb + 0.05, levelDb);
    if (levelDb > floorDb + OVER_FLOOR_DB) speechS += (performance.now() - before) / 1000;
    before = performance.now();
    onProgress(levelDb, speechS);
  }
  if (recorder.state !== "inactive") recorder.stop();
  stream.getTracks().forEach((track) => track.stop());
  context.close();
  return recording;
}
