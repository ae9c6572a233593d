// Unpacks the data that is in the page. A process is read only when it is shown.

/** @param {string} id @returns {Promise<unknown>} */
async function unpack(id) {
  const packed = atob(document.getElementById(id)?.textContent ?? "");
  const bytes = new Uint8Array(packed.length);
  for (let i = 0; i < packed.length; i++) bytes[i] = packed.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return await new Response(stream).json();
}

export async function loadIndex() {
  return /** @type {Index} */ (await unpack("index"));
}

/**
 * A snapshot or a diff judges only some of the run's blocks, so the rest need not be `working`.
 * @param {Process} process
 */
function withUnjudged(process) {
  const { charts } = process;
  if (!charts?.snapshots.length) return process;
  const shares = [...Object.values(charts.before), ...Object.values(charts.after)].flat();
  const all = [
    ...Object.values(charts.devices).flatMap((chart) => [...chart.groups, ...chart.bands]),
    ...shares.map((share) => share.group),
  ];
  for (const one of all) if (one.standing === "working") one.standing = "other";
  return process;
}

/** @type {Promise<unknown> | undefined} */
let uncharted;

/** @param {Index} index @param {number} number */
export async function loadProcess(index, number) {
  if (index.charted.includes(number)) {
    return withUnjudged(/** @type {Process} */ (await unpack(`process-${number}`)));
  }
  uncharted ??= unpack("others");
  return /** @type {Process[]} */ (await uncharted)[number];
}
