// grid's hooks for Pi. grid writes and removes this file.
import { spawn } from "node:child_process";
import type {
  ExtensionAPI,
  ExtensionContext,
  ToolCallEventResult,
} from "@earendil-works/pi-coding-agent";

const PROGRAM: string = "grid-hook";

/** Gives what the hook printed. After an abort it waits until the hook has withdrawn its request. */
function hook(context: ExtensionContext, fields: object): Promise<string> {
  const call = {
    session_id: context.sessionManager.getSessionId(),
    transcript_path: context.sessionManager.getSessionFile(),
    cwd: context.cwd,
    ...fields,
  };
  return new Promise((resolve, reject) => {
    const child = spawn(PROGRAM, ["pi"], { stdio: ["pipe", "pipe", "ignore"] });
    const { signal } = context;
    const cancel = (): boolean => child.kill("SIGTERM");
    let printed = "";
    signal?.addEventListener("abort", cancel);
    child.stdout.setEncoding("utf8").on("data", (text: string) => {
      printed += text;
    });
    child.on("error", reject).on("close", (status) => {
      signal?.removeEventListener("abort", cancel);
      if (status === 0) {
        resolve(printed);
      } else {
        reject(new Error(`${PROGRAM} failed`));
      }
    });
    child.stdin.on("error", reject).end(JSON.stringify(call));
  });
}

export default function (pi: ExtensionAPI): void {
  // Pi blocks the call of a handler that throws.
  pi.on("tool_call", async (event, context) => {
    if (context.signal?.aborted) {
      return { block: true, reason: "the turn was cancelled" };
    }
    const printed = await hook(context, {
      hook_event_name: "PreToolUse",
      tool_use_id: event.toolCallId,
      tool_name: event.toolName,
      tool_input: event.input,
    });
    return printed ? (JSON.parse(printed) as ToolCallEventResult) : undefined;
  });

  pi.on("tool_result", async (event, context) => {
    await hook(context, {
      hook_event_name: event.isError ? "PostToolUseFailure" : "PostToolUse",
      tool_use_id: event.toolCallId,
      tool_name: event.toolName,
      tool_response: event.content,
    }).catch(() => undefined);
  });
}
