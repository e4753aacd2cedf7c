//! The tools with the real bd, gh, Gitea, git-lfs and agents. Only the model and GitHub's server are scripted.

#![allow(clippy::too_many_lines, reason = "a test is one story, told in order")]

#[path = "../support/mod.rs"]
mod support;

/// Makes a test of each story for each named agent. Those after `and_acp` are for the ACP agents too.
macro_rules! for_each_agent {
    ($($story:ident),*; and_acp: $($common:ident),* $(,)?) => {
        for_each_agent!($($story,)* $($common),*);
        for_each_agent!(gemini: $($common),*);
        for_each_agent!(goose: $($common),*);
    };
    ($($story:ident),* $(,)?) => {
        for_each_agent!(claude: $($story),*);
        for_each_agent!(codex: $($story),*);
        for_each_agent!(pi: $($story),*);
    };
    ($agent:ident: $($story:ident),*) => {
        mod $agent {
            $(#[test]
            fn $story() {
                super::$story(stringify!($agent));
            })*
        }
    };
}

mod hosted;
mod installed;

mod acp;
mod agents;
mod bd_workspace;
mod chaos;
#[path = "../ledger/contract/mod.rs"]
mod contract;
mod conversation;
mod forges;
mod full_disk;
mod issues;
mod killed_writer;
mod lfs;
mod main_job;
mod new_git;
mod on_slurm;
mod power;
mod publishing;
mod pull_requests;
mod recipes;
mod runtimes;
mod sandbox;
mod shells;
mod stacks;
mod talking;
mod transcripts;
mod upgrade;
mod waste;
mod whole_loop;

/// The ledger that the contract is run on.
fn fresh_ledger() -> (support::Station, grid_test_servers::BdServer) {
    installed::with_bd(support::Station::new())
}
