export type { Assigner, Assignment, LocalOptions } from "./assigner.js";
export { Client, type CreateOptions, type Settings } from "./client.js";
export { type Code, StopruleError } from "./errors.js";
export type { BatchReport, Experiment, Report } from "./experiment.js";
export type { PullId, Unit } from "./inputs.js";
export type { Deliveries } from "./outbox.js";
export type { Change, Fate, Pull, Result, Status, Wait } from "./replies.js";
export type { StickyStore } from "./sticky-store.js";
export type { ClientOptions, Method } from "./transport.js";
