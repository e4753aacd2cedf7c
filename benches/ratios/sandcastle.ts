// Drains as many beads as the argument says with Sandcastle, four at a time and with no sandbox.
// Sandcastle makes and removes the worktrees. It neither commits nor pushes, so the agent commits
// and this script pushes.

import { execFile } from "node:child_process";
import { copyFile } from "node:fs/promises";
import { homedir } from "node:os";
import { promisify } from "node:util";
import { type AgentProvider, run } from "@ai-hero/sandcastle";
import { noSandbox } from "@ai-hero/sandcastle/sandboxes/no-sandbox";

const JOBS = 4;

function agentFor(bead: string): AgentProvider {
  const command = `echo x >${bead} && git add -A && git commit -qm ${bead}`;
  return {
    name: "command",
    env: {},
    captureSessions: false,
    buildPrintCommand: () => ({ command }),
    parseStreamLine: () => [],
  };
}

async function work(beads: string[]): Promise<void> {
  for (let bead = beads.pop(); bead !== undefined; bead = beads.pop()) {
    const branch = `peer/${bead}`;
    // Each run writes to git's global settings, and fails if another is doing so.
    const settings = `${homedir()}/.gitconfig-${bead}`;
    await copyFile(`${homedir()}/.gitconfig`, settings);
    await run({
      agent: agentFor(bead),
      sandbox: noSandbox({ env: { GIT_CONFIG_GLOBAL: settings } }),
      prompt: "Do it",
      branchStrategy: { type: "branch", branch, baseBranch: "main" },
    });
    await promisify(execFile)("git", ["push", "-q", "origin", branch]);
  }
}

const beads = Array.from({ length: Number(process.argv[2]) }, (_, index) => `app-${index}`);
await Promise.all(Array.from({ length: JOBS }, () => work(beads)));
