/** Small named texts that outlive a restart and are shared by a fleet. Both methods reject while the store is down. */
export interface KeyValueStore {
  read(name: string): Promise<string | undefined>;
  write(name: string, text: string, keepForMs: number): Promise<void>;
}
