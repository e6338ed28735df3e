export const stateKey = (name: string, place = 0): string => `${name}#${place}`;

/**
 * Pairs each keeper of state with its key in a checkpoint: its name, and its place among those of that name
 * (`StopAtStepHook#0`). Give only those that have state, so that adding or removing any other moves no key.
 */
export function withStateKeys<Keeper>(
  keepers: readonly Keeper[],
  nameOf: (keeper: Keeper) => string,
): [key: string, keeper: Keeper][] {
  const counts = new Map<string, number>();
  return keepers.map((keeper) => {
    const name = nameOf(keeper);
    const place = counts.get(name) ?? 0;
    counts.set(name, place + 1);
    return [stateKey(name, place), keeper];
  });
}
