//! Starting one run of the agent's program.

use std::fs::{self, File};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::Result;
use grid_model::Code;
use grid_model::settings::AgentKind;
use grid_sys::custody::Custody;
use grid_sys::process::Identity;

use super::feed::Feed;
use super::pump::{Ear, Pumps};
use super::terminal::Terminal;
use super::watch::Course;
use super::{Event, Supervisor};
use crate::attempt::PROMPT;
use crate::plan::Mode;

pub(super) struct Incarnation {
    pub(super) is_resumed: bool,
    pub(super) custody: Arc<Custody>,
    pub(super) pumps: Pumps,
    pub(super) feed: Feed,
    pub(super) terminal: Option<Arc<Terminal>>,
    pub(super) course: Course,
    /// What tools had left running when the turn began.
    pub(super) older: Vec<Identity>,
}

impl Supervisor {
    pub(super) fn start(&self, may_resume: bool) -> Result<Incarnation> {
        let (plan, prompt) = (&self.attempt.plan, self.attempt.dir.join(PROMPT));
        let resume = plan.resume.as_ref().filter(|_| may_resume);
        let argv = resume.map_or(&plan.argv, |resume| &resume.argv);
        let name = argv.first().map_or("", String::as_str);
        let missing = |why: &dyn std::fmt::Display| {
            Code::AgentMissing
                .error(format!("the agent's program, {name}, {why}"))
                .hint(grid_agents::agent(plan.agent).install_hint())
        };
        let mut command = Command::new(
            self.env.which(name, &plan.worktree).ok_or_else(|| missing(&"was not found"))?,
        );
        command
            .args(argv.iter().skip(1))
            .current_dir(&plan.worktree)
            .env_clear()
            .envs(self.env.iter());
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let terminal =
            (plan.mode == Mode::Interactive).then(|| Terminal::open(&mut command)).transpose()?;
        match plan.mode {
            Mode::OneTurn => drop(command.stdin(File::open(&prompt)?)),
            Mode::LongLived => drop(command.stdin(Stdio::piped())),
            Mode::Guest => drop(command.stdin(Stdio::null())),
            Mode::Interactive => {}
        }
        // A named agent's screen reads the prompt from its file.
        let first_input = (plan.mode != Mode::OneTurn && plan.agent == AgentKind::Command)
            .then(|| fs::read_to_string(&prompt))
            .transpose()?;

        self.mark(None)?;
        let start = if terminal.is_some() { Custody::start_on_terminal } else { Custody::start };
        let (custody, mut child) =
            start(command).map_err(|error| missing(&format!("cannot be run: {error}")))?;
        let custody = Arc::new(custody);
        if let Err(error) = self.announce(child.id(), resume.is_some()) {
            custody.end(Duration::ZERO)?;
            return Err(error);
        }
        let (reaper, events) = (custody.clone(), self.events.0.clone());
        thread::spawn(move || reaper.reap(|change| drop(events.send(Event::Custody(change)))));

        let agent = grid_agents::agent(plan.voice());
        let ear = Ear {
            reader: agent.reader(resume.map(|resume| resume.earlier).unwrap_or_default()),
            protocol: agent
                .protocol(resume.map(|resume| &*resume.conversation))
                .filter(|_| plan.is_live()),
        };
        let pumps = Pumps::start(self, &mut child, terminal.clone(), ear);
        let feed = Feed::start(self, child.stdin.take(), terminal.clone());
        first_input
            .into_iter()
            .filter(|prompt| !prompt.is_empty())
            .for_each(|prompt| feed.push(None, prompt));
        let (course, older) = Default::default();
        Ok(Incarnation {
            is_resumed: resume.is_some(),
            custody,
            pumps,
            feed,
            terminal,
            course,
            older,
        })
    }
}
