const MAX_TERMS = 1000;
const TINY = 1e-300;

/** The Beta distribution's cumulative probability at x. */
export function regularizedBeta(x: f64, a: f64, b: f64): f64 {
  if (x <= 0 || x >= 1) return x <= 0 ? 0 : 1;
  // The continued fraction converges quickly only below the mode.
  if (x > (a + 1) / (a + b + 2)) return 1 - belowMode(1 - x, b, a);
  return belowMode(x, a, b);
}

/** By Lentz's method. */
function belowMode(x: f64, a: f64, b: f64): f64 {
  let fraction: f64 = 1;
  let c: f64 = 1;
  let d: f64 = 0;
  for (let term = 1; term < MAX_TERMS; term++) {
    const m = <f64>(term >> 1);
    const coefficient =
      term & 1
        ? (-(a + m) * (a + b + m) * x) / ((a + 2 * m) * (a + 2 * m + 1))
        : (m * (b - m) * x) / ((a + 2 * m - 1) * (a + 2 * m));
    d = 1 / nonZero(1 + coefficient * d);
    c = nonZero(1 + coefficient / c);
    fraction *= c * d;
    if (abs(c * d - 1) < 1e-10) break;
  }
  const logFront = a * Math.log(x) + b * Math.log1p(-x) + logGamma(a + b) - logGamma(a) - logGamma(b);
  return Math.exp(logFront) / (a * fraction);
}

function nonZero(value: f64): f64 {
  return abs(value) < TINY ? TINY : value;
}

/** Stirling's series, once the argument has been raised to where that is accurate. */
function logGamma(x: f64): f64 {
  let product: f64 = 1;
  for (; x < 10; x++) product *= x;
  const series = (1.0 / 12 - (1.0 / 360 - 1 / (1260 * x * x)) / (x * x)) / x;
  return (x - 0.5) * Math.log(x) - x + 0.5 * Math.log(2 * Math.PI) + series - Math.log(product);
}
