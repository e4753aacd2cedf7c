//! The loop: it draws when something has changed, and otherwise sleeps until the clock does.

use std::collections::VecDeque;
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, Sender};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use grid_control::Task;
use grid_model::{Code, Problem};
use grid_station::Station;
use grid_sys::os::Notifier;
use jiff::ZonedDateTime;
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use ratatui::crossterm::event::{self, Event as Input, KeyCode, KeyEventKind, KeyModifiers};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;

use crate::act::Act;
use crate::app::App;
use crate::card::Card;
use crate::feeds::{Update, evidence, history};
use crate::screen::Screen;
use crate::view;

enum Event {
    Input(std::io::Result<Input>, Instant),
    Signal(i32),
    Update(Update),
    Begun(Box<Task>, Result<(), Problem>),
    Ended(Act, Result<String, Problem>),
}

struct Console<'a> {
    station: &'a Station,
    app: App,
    events: (Sender<Event>, Receiver<Event>),
    /// Keys that wait for evidence.
    typed: VecDeque<(Input, Instant)>,
    tasks: Vec<Task>,
    /// How many acts are under way that must not be cut short.
    busy: usize,
    signal: Option<i32>,
    /// Why the latest task was not begun.
    failure: Option<Problem>,
}

/// Runs the screen until the person leaves, with `task` begun and opened. `say` tells them
/// something once the terminal is theirs again.
pub fn run(station: &Station, task: Option<Task>, say: impl Fn(&str)) -> Result<()> {
    let mut console = Console {
        station,
        app: App::default(),
        events: mpsc::channel(),
        typed: VecDeque::new(),
        tasks: Vec::new(),
        busy: 0,
        signal: None,
        failure: None,
    };
    let mut signals = Signals::new([SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGTSTP])?;
    console.spawn(move |_, events| {
        signals.forever().for_each(|signal| drop(events.send(Event::Signal(signal))))
    });
    let shown = console.show(task);
    console.app.unsent().for_each(|draft| say(&format!("this was not sent: {draft}")));
    if console.busy > 0 && console.signal.is_none() {
        say("finishing what was asked for; Ctrl-C leaves at once");
    }
    while console.busy > 0 && console.signal.is_none() {
        let event = console.events.1.recv()?;
        if !matches!(event, Event::Input(..)) {
            console.app.notice = None;
            console.take(event)?;
            console.app.notice.iter().for_each(|(words, _)| say(words));
        }
    }
    if let Some(signal) = console.signal {
        signal_hook::low_level::emulate_default_handler(signal)?;
    }
    shown.and_then(|()| console.tasks.iter().try_for_each(|task| task.leave(station)))?;
    console.failure.map_or(Ok(()), |problem| Err(problem.into()))
}

impl Console<'_> {
    fn spawn(&self, work: impl FnOnce(Station, Sender<Event>) + Send + 'static) {
        let (station, events) = (self.station.clone(), self.events.0.clone());
        thread::spawn(move || work(station, events));
    }

    fn show(&mut self, task: Option<Task>) -> Result<()> {
        let (looks, reads, notifier) =
            (mpsc::channel(), mpsc::channel(), Arc::new(Notifier::new()?));
        self.spawn(move |station, events| {
            evidence::run(&station, &looks.1, |update| events.send(Event::Update(update)).is_ok())
        });
        let bell = notifier.clone();
        self.spawn(move |station, events| {
            history::run(&station, &reads.1, &bell, |update| {
                events.send(Event::Update(update)).is_ok()
            })
        });
        let (mut screen, mut wished) =
            (Screen::enter().context("cannot use the terminal")?, self.app.wishes());
        self.spawn(|_, events| read_input(&events));
        // A terminal that is not this process's own closes with no signal, and is then read for ever.
        self.spawn(|_, events| {
            while poll(
                &mut [PollFd::new(std::io::stdin().as_fd(), PollFlags::empty())],
                PollTimeout::NONE,
            ) == Err(Errno::EINTR)
            {}
            let _ = events.send(Event::Signal(SIGHUP));
        });
        task.into_iter().for_each(|task| self.begin(task));
        let env = &self.station.env;
        let has_colour =
            env.get("NO_COLOR").is_none() && env.get("TERM").is_none_or(|term| term != "dumb");
        while !self.app.is_leaving && self.signal.is_none() {
            let (now, wishes) = (ZonedDateTime::now(), self.app.wishes());
            let _ = (wishes.0 != wished.0).then(|| looks.0.send(wishes.0.clone()));
            let _ = (wishes.1 != wished.1)
                .then(|| reads.0.send(wishes.1.clone()).map(|()| notifier.wake()));
            wished = wishes;
            screen
                .0
                .draw(|frame| view::draw(frame, &mut self.app, &now, has_colour))
                .context("cannot draw")?;
            let mut event =
                self.events.1.recv_timeout(Duration::from_secs(60 - now.second() as u64)).ok();
            // A flood is drawn in pieces.
            for _ in 0..1000 {
                let Some(next) = event.take() else { break };
                self.take(next)?;
                event = self.events.1.try_recv().ok();
            }
            event.map(|last| self.take(last)).transpose()?;
            if self.signal.take_if(|signal| *signal == SIGTSTP).is_some() {
                drop(screen);
                signal_hook::low_level::raise(SIGSTOP)?;
                screen = Screen::enter()?;
                self.app.check_again();
            }
        }
        Ok(())
    }

    fn take(&mut self, event: Event) -> Result<()> {
        match event {
            Event::Signal(signal) => self.signal = Some(signal),
            Event::Update(update) => self.app.take(update),
            Event::Begun(task, outcome) => {
                self.busy -= 1;
                self.app.has_begun(&task.session, &task.text, &outcome);
                self.failure = outcome.err().filter(|problem| problem.code != Code::AgentCancelled);
            }
            Event::Ended(act, outcome) => {
                self.busy -= usize::from(is_awaited(&act));
                self.app.has_ended(act, outcome);
            }
            Event::Input(input, at) => match input.context("cannot read the terminal")? {
                Input::Key(key) if key.kind == KeyEventKind::Release => {}
                Input::Key(key)
                    if key.modifiers == KeyModifiers::CONTROL && key.code == KeyCode::Char('z') =>
                {
                    self.signal = Some(SIGTSTP)
                }
                // A station that does not answer must not keep anyone here.
                Input::Key(key)
                    if key.modifiers == KeyModifiers::CONTROL
                        && key.code == KeyCode::Char('c')
                        && !self.app.takes_keys() =>
                {
                    self.app.is_leaving = true
                }
                input => self.typed.push_back((input, at)),
            },
        }
        while let Some((input, at)) = (self.app.takes_keys() && !self.app.is_leaving)
            .then(|| self.typed.pop_front())
            .flatten()
        {
            match input {
                Input::Key(key) => self.app.press(key, at),
                Input::Paste(text) => self.app.paste(&text),
                _ => {}
            }
            std::mem::take(&mut self.app.acts).into_iter().for_each(|act| self.act(act));
        }
        Ok(())
    }

    fn act(&mut self, act: Act) {
        if let Act::Begin(text) = &act {
            return match Task::find(self.station, text, None, false) {
                Ok(task) => self.begin(task),
                Err(error) => self.app.has_ended(act, Err(Problem::of(&error))),
            };
        }
        let task =
            self.tasks.iter().find(|task| act == Act::CallOff(task.session.clone())).cloned();
        self.busy += usize::from(is_awaited(&act));
        self.spawn(move |station, events| {
            let outcome = task.map_or_else(
                || act.perform(&station),
                |task| task.call_off(&station).map(|()| "It is stopped.".into()),
            );
            let _ = events.send(Event::Ended(act, outcome.map_err(|error| Problem::of(&error))));
        });
    }

    fn begin(&mut self, task: Task) {
        self.app.prepare(Card::blank(task.bead.as_str(), task.session.clone(), task.title()));
        self.tasks.push(task.clone());
        self.busy += 1;
        self.spawn(move |station, events| {
            let outcome = task.begin(&station).map(drop).map_err(|error| Problem::of(&error));
            let _ = events.send(Event::Begun(task.into(), outcome));
        });
    }
}

/// The others may take as long as a turn, and need no client once they are posted.
fn is_awaited(act: &Act) -> bool {
    !matches!(act, Act::Close(_) | Act::Send { steers: true, .. })
}

/// Keys that were waiting together get one time, so none of them can answer a question that an
/// earlier one raises.
fn read_input(events: &Sender<Event>) {
    loop {
        let (mut inputs, at) = (vec![event::read()], Instant::now());
        while inputs.last().is_some_and(Result::is_ok)
            && event::poll(Duration::ZERO).unwrap_or(false)
        {
            inputs.push(event::read());
        }
        let has_failed = inputs.iter().any(Result::is_err);
        if inputs.into_iter().any(|input| events.send(Event::Input(input, at)).is_err())
            || has_failed
        {
            return;
        }
    }
}
