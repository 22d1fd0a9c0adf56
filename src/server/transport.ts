// Carries calls between gRPC and the service: deadlines, limits, errors and measurements.
import { type handleUnaryCall, type ServerDuplexStream, type ServerWritableStream, status } from "@grpc/grpc-js";
import type { Logger } from "pino";
import type {
  PlacementServiceServer,
  SessionRequest,
  SessionResponse,
  WatchRequest,
  WatchResponse,
} from "../generated/topofit/v1/service.js";
import { type Call, callUntil, RpcError, toRpcError } from "./errors.js";
import type { Metrics } from "./metrics.js";
import type { Service } from "./service.js";

const MAX_STREAMS = 1024;

type Stream = ServerDuplexStream<SessionRequest, SessionResponse> | ServerWritableStream<WatchRequest, WatchResponse>;

export class Transport {
  private calls = 0;
  /** Each with what ends it once its calls are answered. */
  private readonly streams = new Map<Stream, () => void>();

  constructor(
    private readonly service: Service,
    private readonly maxCalls: number,
    private readonly metrics: Metrics,
    private readonly log: Logger,
  ) {}

  get handlers(): PlacementServiceServer {
    const { service } = this;
    return {
      rank: this.unary("rank", (request) => service.rank(request)),
      place: this.unary("place", (request, call) => service.place(request, call)),
      confirm: this.unary("confirm", (request) => service.confirm(request)),
      release: this.unary("release", (request) => service.release(request)),
      veto: this.unary("veto", (request, call) => service.veto(request, call)),
      checkGang: this.unary("checkGang", (request) => Promise.resolve(service.checkGang(request))),
      advanceMoves: this.unary("advanceMoves", (request) => service.advanceMoves(request)),
      preview: this.unary("preview", (request) => service.preview(request)),
      explain: this.unary("explain", (request) => service.explain(request)),
      capacity: this.unary("capacity", (request) => service.capacity(request)),
      queue: this.unary("queue", (request) => service.queue(request)),
      defrag: this.unary("defrag", (request) => service.defrag(request)),
      drain: this.unary("drain", (request) => service.drain(request)),
      push: this.unary("push", (request) => service.push(request)),
      status: (_, respond) => respond(null, service.status()),
      session: (stream) => this.session(stream),
      watch: (stream) => this.watch(stream),
    };
  }

  /** Streams never end by themselves, and would hold up a shutdown. */
  endStreams(): void {
    for (const end of this.streams.values()) end();
  }

  private unary<In, Out>(method: string, handle: (request: In, call: Call) => Promise<Out>): handleUnaryCall<In, Out> {
    return (incoming, respond) => {
      const call = callUntil(Number(incoming.getDeadline()), () => incoming.cancelled);
      this.answer(method, () => handle(incoming.request, call)).then(
        (response) => respond(null, response),
        ({ code, message }: RpcError) => respond({ code, details: message }),
      );
    };
  }

  /** Rejects only with an `RpcError`. */
  private async answer<T>(method: string, handle: () => Promise<T>): Promise<T> {
    const startedMs = performance.now();
    let code = status.OK;
    try {
      if (++this.calls > this.maxCalls)
        throw new RpcError(status.RESOURCE_EXHAUSTED, `more than ${this.maxCalls} calls are waiting; try again`);
      return await handle();
    } catch (error) {
      const failure = toRpcError(error);
      code = failure.code;
      if (code === status.INTERNAL) this.log.error({ method, err: error }, "a call failed");
      throw failure;
    } finally {
      this.calls--;
      this.metrics.calls.observe({ method, code: status[code] }, (performance.now() - startedMs) / 1000);
    }
  }

  private session(stream: ServerDuplexStream<SessionRequest, SessionResponse>): void {
    let [open, ending] = [0, false];
    const endWhenAnswered = (): void => {
      ending = true;
      if (open === 0) stream.end();
    };
    if (!this.admit(stream, endWhenAnswered)) return;
    const reply = (tag: number, answer: SessionResponse["answer"]): void => {
      // A client that does not read its answers is not read from either.
      if (stream.writable && !stream.write({ tag, answer })) stream.pause();
      if (--open === 0 && ending) stream.end();
    };
    stream.on("drain", () => stream.resume()).on("end", endWhenAnswered);
    stream.on("data", ({ tag, timeoutMs, call: request }: SessionRequest) => {
      if (ending) return;
      open++;
      if (!request) return reply(tag, undefined);
      const call = callUntil(timeoutMs > 0 ? Date.now() + timeoutMs : Infinity, () => stream.cancelled);
      this.answer(request.$case, () => this.dispatch(request, call)).then(
        (answer) => reply(tag, answer),
        ({ code, message }: RpcError) => reply(tag, { $case: "error", value: { code, message } }),
      );
    });
  }

  private async dispatch(
    { $case, value }: NonNullable<SessionRequest["call"]>,
    call: Call,
  ): Promise<SessionResponse["answer"]> {
    switch ($case) {
      case "rank":
        return { $case, value: await this.service.rank(value) };
      case "place":
        return { $case, value: await this.service.place(value, call) };
      case "confirm":
        return { $case, value: await this.service.confirm(value) };
      case "release":
        return { $case, value: await this.service.release(value) };
      case "veto":
        return { $case, value: await this.service.veto(value, call) };
    }
  }

  private watch(stream: ServerWritableStream<WatchRequest, WatchResponse>): void {
    if (!this.admit(stream, () => stream.end())) return;
    const unsubscribe = this.service.live.news.subscribe((news) => {
      const message = { ...news, standing: news.everything ? this.service.standing() : undefined };
      return new Promise((resolve) => (stream.writable ? stream.write(message, () => resolve()) : resolve()));
    });
    stream.on("close", unsubscribe);
  }

  private admit(stream: Stream, end: () => void): boolean {
    if (this.streams.size >= MAX_STREAMS) {
      stream.emit("error", { code: status.RESOURCE_EXHAUSTED, details: `more than ${MAX_STREAMS} streams are open` });
      return false;
    }
    this.streams.set(stream, end);
    stream.on("close", () => this.streams.delete(stream));
    return true;
  }
}
