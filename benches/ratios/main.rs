//! `make bench`: each figure is a ratio to a baseline measured in the same run, with every safety
//! check on. A miss is printed as a miss, and fails nothing.

mod console;
mod dispatch;
mod growth;
mod landing;
mod measure;
mod planning;
mod recovery;
mod sandbox;
mod stacks;
mod supervision;
#[path = "../../tests/support/mod.rs"]
mod support;
mod tasks;
mod transcripts;
mod worktrees;

const PARTS: &[(&str, fn())] = &[
    ("add", worktrees::add),
    ("gates", worktrees::gates),
    ("reap", worktrees::reap),
    ("growth", worktrees::growth),
    ("contention", worktrees::contention),
    ("guard", landing::guard),
    ("sandbox", sandbox::attempt),
    ("proxy", sandbox::proxy),
    ("restack", stacks::restack),
    ("rehearse", stacks::rehearse),
    ("morning", stacks::morning),
    ("run", supervision::run),
    ("supervisor", supervision::supervisor),
    ("sessions", supervision::sessions),
    ("hook", tasks::hook),
    ("operations", tasks::operations),
    ("frame", console::frame),
    ("screen", console::screen),
    ("append", recovery::append),
    ("history", recovery::history),
    ("idle", recovery::idle),
    ("begin", dispatch::begin),
    ("drain", dispatch::drain),
    ("backlog", dispatch::backlog),
    ("prerequisites", growth::prerequisites),
    ("staged", growth::staged),
    ("refs", growth::refs),
    ("branches", growth::branches),
    ("plan", planning::import),
    ("status", planning::status),
    ("discover", transcripts::discover),
    ("load", transcripts::load),
    ("follow", transcripts::follow),
];

fn main() {
    let arguments: Vec<_> =
        std::env::args().skip(1).filter(|argument| argument != "--bench").collect();
    let wanted: Vec<_> = arguments.iter().flat_map(|argument| argument.split(',')).collect();
    let names: Vec<_> = PARTS.iter().map(|(name, _)| *name).collect();
    assert!(wanted.iter().all(|name| names.contains(name)), "the parts are {names:?}");
    println!("| Work | grid | Baseline | Ratio | Target | |\n|---|---|---|---|---|---|");
    for (name, part) in PARTS {
        if wanted.is_empty() || wanted.contains(name) {
            part();
        }
    }
}
