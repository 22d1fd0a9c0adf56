// The baseline scan: one straightforward fit-and-score pass over every node, on JavaScript typed arrays.
// Other figures are stated as multiples of it, so this file must never change.

/**
 * `nodeFree[node * resources + resource]` and `zoneFree[(node * zones + zone) * resources + resource]` are what is
 * free, and `zoneSize` is indexed like `zoneFree`. A node fits if its totals and one of its zones hold the request.
 * Its score is the mean share in use of the first such zone, the pod included. Returns the best node, or -1.
 */
export function baselineScan({ nodes, zones, resources, nodeFree, zoneFree, zoneSize, podSlots, scores }, request) {
  let best = -1;
  for (let node = 0; node < nodes; node++) {
    scores[node] = -1;
    let fits = podSlots[node] > 0;
    for (let resource = 0; fits && resource < resources; resource++) {
      fits = request[resource] <= nodeFree[node * resources + resource];
    }
    for (let zone = 0; fits && zone < zones; zone++) {
      const start = (node * zones + zone) * resources;
      let holds = true;
      for (let resource = 0; holds && resource < resources; resource++) {
        holds = request[resource] <= zoneFree[start + resource];
      }
      if (!holds) continue;
      let used = 0;
      for (let resource = 0; resource < resources; resource++) {
        used += 1 - (zoneFree[start + resource] - request[resource]) / zoneSize[start + resource];
      }
      scores[node] = used / resources;
      if (best < 0 || scores[node] > scores[best]) best = node;
      break;
    }
  }
  return best;
}
