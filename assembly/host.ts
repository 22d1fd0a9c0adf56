/** Tells the host how many pods and gangs have had their turn. */
export declare function reportProgress(done: i32): void;
