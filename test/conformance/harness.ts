// Finds the player for a recorded case, and plays it.
import { readdirSync } from 'node:fs';

/** One recording. `given.kind` selects the schema. */
export interface Case {
  name: string;
  given: { kind: string } & Record<string, unknown>;
  expect: Record<string, unknown>;
}

/** A way in which hookstep differs from the recording on purpose. `id` is its row in docs/departures.md. */
export type Departure =
  /** Applied to the recording and to our result alike, for each case that the module plays. */
  | { id: string; rule(result: Case['expect'], given: Case['given']): unknown }
  /** Our own expected value for one case: keys that replace the recording's, or a function that gives them. */
  | { id: string; case: string; expect: object | ((recorded: Case['expect'], whole: Case) => object) };

/** What a file in players/ exports. */
export interface PlayerModule {
  players: Record<string, (given: Case['given'], options: { engine: string }) => unknown>;
  /** Distinguishes its own cases from another module's, where two schemas share a kind. */
  claims?(given: Case['given']): boolean;
  departures?: Departure[];
}

const PLAYERS = new URL('./players/', import.meta.url);

export function loadPlayers(): Promise<PlayerModule[]> {
  const files = readdirSync(PLAYERS).filter((file) => file.endsWith('.ts'));
  return Promise.all(files.map((file) => import(new URL(file, PLAYERS).href)));
}

export function playerOf(modules: PlayerModule[], given: Case['given']): PlayerModule {
  const found = modules.find(({ players, claims }) => players?.[given.kind] && (claims?.(given) ?? true));
  if (!found) throw new Error(`No player takes cases of the kind "${given.kind}".`);
  return found;
}

/** Our result for a case, spelt as the recordings are: JSON, with non-finite numbers as text and tensors as lists. */
export async function play(module: PlayerModule, given: Case['given'], engine: string) {
  const result = await module.players[given.kind](structuredClone(given), { engine });
  return JSON.parse(
    JSON.stringify(result, (_key, value) => {
      if (typeof value === 'number' && !Number.isFinite(value)) return String(value);
      if (ArrayBuffer.isView(value)) return Array.from(value);
      return value?.toArray ? value.toArray() : value;
    }),
  );
}
