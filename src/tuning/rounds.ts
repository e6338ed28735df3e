// The plan of successive halving (Jamieson and Talwalkar 2016): each round keeps the better half of the trials, and all
// rounds get an equal share of the budget. For the same steps, keeping a half found the best trial more often than a
// third.

/** In a round, the best `trials` train until each has had `evaluations` in all. In the last round that is infinite. */
export interface Round {
  readonly trials: number;
  readonly evaluations: number;
}

/** Halving ends here, since the ranking of the last few trials often changes late. */
const FINALISTS = 4;

/** Plans for `trials` that take `full` evaluations each if they run to their end, as one of them already has. */
export function planRounds(trials: number, full: number): Round[] {
  // The budget is a third of the cost of all trials, less the one that has run. A small search needs more than a third.
  let budget = full * Math.max(trials / 3 - 1, Math.min(trials / 2, FINALISTS));
  const sizes = [trials];
  do sizes.push(Math.ceil(sizes.at(-1)! / 2));
  while (sizes.at(-1)! > FINALISTS);

  const rounds: Round[] = [];
  let reached = 0;
  for (const [index, size] of sizes.slice(0, -1).entries()) {
    // Every trial gets one evaluation, whatever the budget.
    const more = Math.max(Math.floor(budget / (sizes.length - index) / size), index === 0 ? 1 : 0);
    if (reached + more >= full) return [...rounds, { trials: size, evaluations: Infinity }];
    if (more === 0) continue;
    reached += more;
    budget -= more * size;
    rounds.push({ trials: size, evaluations: reached });
  }
  const affordable = Math.max(1, Math.floor(budget / (full - reached)));
  return [...rounds, { trials: Math.min(sizes.at(-1)!, affordable), evaluations: Infinity }];
}
