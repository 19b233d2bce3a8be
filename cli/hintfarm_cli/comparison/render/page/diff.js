"use strict";

// The search keeps memory that grows with the square of the edits, so past this many it gives up.
const MOST_EDITS = 6000;

// The places [i, j] of a longest run of lines that a and b share (Myers, 1986), or none past MOST_EDITS.
function sharedLines(a, b) {
  // fronts[d][n] is how far into `a` one gets with d edits, n of them removals.
  const fronts = [];
  const removes = (d, n) => n === d || (n > 0 && fronts[d - 1][n - 1] >= fronts[d - 1][n]);
  const start = (d, n) => (d === 0 ? 0 : removes(d, n) ? fronts[d - 1][n - 1] + 1 : fronts[d - 1][n]);

  function path(d, n) {
    const shared = [];
    for (; d >= 0; d--) {
      for (let i = fronts[d][n] - 1; i >= start(d, n); i--) shared.push([i, i + d - 2 * n]);
      if (d > 0 && removes(d, n)) n--;
    }
    return shared.reverse();
  }

  for (let d = 0; d <= MOST_EDITS; d++) {
    fronts.push(new Int32Array(d + 1));
    for (let n = 0; n <= d; n++) {
      let i = start(d, n);
      let j = i + d - 2 * n;
      while (i < a.length && j < b.length && a[i] === b[j]) i++, j++;
      fronts[d][n] = i;
      if (i >= a.length && j >= b.length) return path(d, n);
    }
  }
  return [];
}

// Rows of {left, right, same} that hold every line of both sides once. A side's place may be null.
function alignLines(a, b) {
  const rows = [];
  let [i, j] = [0, 0];
  for (const [left, right] of [...sharedLines(a, b), [a.length, b.length]]) {
    while (i < left || j < right) {
      rows.push({ left: i < left ? i++ : null, right: j < right ? j++ : null, same: false });
    }
    if (left < a.length) rows.push({ left: i++, right: j++, same: true });
  }
  return rows;
}

// One more register early in a kernel renumbers all later ones, which would bury the real change.
function withoutNumbering(line) {
  return line.replace(/\b([vsa])(\d+\b|\[\d+:\d+\])/g, "$1").replace(/(%|BB\d+_)\d+/g, "$1").trim();
}
