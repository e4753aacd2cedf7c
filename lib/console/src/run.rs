//! The event loop. It draws when something has changed, and otherwise once a minute for the clock.

use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, Sender};
use std::time::Duration;
use std::{io, mem, thread};

use anyhow::{Context, Result, bail};
use grid_model::{Code, Problem};
use grid_station::Station;
use grid_steps::Task;
use jiff::ZonedDateTime;
use ratatui::crossterm::event::{Event, KeyCode, KeyEventKind, KeyModifiers};
use signal_hook::consts::{SIGHUP, SIGINT, SIGQUIT, SIGSTOP, SIGTERM, SIGTSTP};
use signal_hook::iterator::Signals;

use crate::action::Action;
use crate::app::{App, Request};
use crate::card::Card;
use crate::input::{self, Input};
use crate::perform::perform;
use crate::readers::{Readers, Update};
use crate::screen::Screen;
use crate::view;

/// The screen is drawn again after this many events, even if more are waiting.
const EVENTS_PER_FRAME: usize = 1000;

/// What the other threads tell the loop.
enum ConsoleEvent {
    Input(io::Result<Input>),
    Signal(i32),
    Update(Update),
    TaskStarted { task: Box<Task>, outcome: Result<(), Problem> },
    ActionEnded { action: Action, outcome: Result<String, Problem> },
}

struct Console<'a> {
    station: &'a Station,
    app: App,
    sender: Sender<ConsoleEvent>,
    events: Receiver<ConsoleEvent>,
    /// Input that waits until the app takes keys.
    typed_ahead: VecDeque<Input>,
    /// The tasks that this console has started.
    tasks: Vec<Task>,
    /// How many starts of tasks and other actions are under way that delay the exit.
    unfinished: usize,
    signal: Option<i32>,
    /// Why the latest task could not be started.
    task_failure: Option<Problem>,
}

/// Starts and opens `task`, and runs the screen until the person leaves. `say` tells them something
/// once the terminal is theirs again.
pub fn run(station: &Station, task: Option<Task>, say: impl Fn(&str)) -> Result<()> {
    let mut console = Console::new(station);
    console.forward_signals()?;
    let shown = console.show(task);
    for draft in console.app.take_drafts() {
        say(&format!("this was not sent: {draft}"));
    }
    console.wait_for_unfinished(say)?;
    if let Some(signal) = console.signal {
        signal_hook::low_level::emulate_default_handler(signal)?;
    }
    shown?;
    for task in &console.tasks {
        task.leave(station)?;
    }
    if let Some(problem) = console.task_failure {
        bail!(problem);
    }
    Ok(())
}

impl<'a> Console<'a> {
    fn new(station: &'a Station) -> Self {
        let (sender, events) = mpsc::channel();
        Self {
            station,
            app: App::default(),
            sender,
            events,
            typed_ahead: VecDeque::new(),
            tasks: Vec::new(),
            unfinished: 0,
            signal: None,
            task_failure: None,
        }
    }

    fn forward_signals(&self) -> Result<()> {
        let mut signals = Signals::new([SIGTERM, SIGHUP, SIGINT, SIGQUIT, SIGTSTP])?;
        let sender = self.sender.clone();
        thread::spawn(move || {
            for signal in signals.forever() {
                let _ = sender.send(ConsoleEvent::Signal(signal));
            }
        });
        Ok(())
    }

    fn forward_input(&self) {
        let sender = self.sender.clone();
        thread::spawn(move || {
            input::read_all(|input| sender.send(ConsoleEvent::Input(input)).is_ok());
        });
        self.in_background(|_| {
            input::wait_for_hangup();
            ConsoleEvent::Signal(SIGHUP)
        });
    }

    /// Does some work on a new thread, and hands the event that it ends with to the loop.
    fn in_background(&self, work: impl FnOnce(&Station) -> ConsoleEvent + Send + 'static) {
        let station = self.station.clone();
        let sender = self.sender.clone();
        thread::spawn(move || {
            let _ = sender.send(work(&station));
        });
    }

    fn show(&mut self, task: Option<Task>) -> Result<()> {
        let sender = self.sender.clone();
        let mut readers = Readers::start(self.station, move |update| {
            sender.send(ConsoleEvent::Update(update)).is_ok()
        })?;
        let mut screen = Screen::enter().context("cannot use the terminal")?;
        self.forward_input();
        if let Some(task) = task {
            self.start_task(task);
        }
        let env = &self.station.env;
        let has_colour =
            env.get("NO_COLOR").is_none() && env.get("TERM").is_none_or(|term| term != "dumb");

        while !self.app.is_leaving && self.signal.is_none() {
            let now = ZonedDateTime::now();
            readers.ask(self.app.board_query(), self.app.session_query());
            let draw = |frame: &mut ratatui::Frame| {
                view::draw(frame, &mut self.app, &now);
                if !has_colour {
                    view::remove_colour(frame);
                }
            };
            screen.draw(draw).context("cannot draw")?;

            let until_next_minute = Duration::from_secs(60 - now.second() as u64);
            self.handle_events(until_next_minute)?;
            if self.signal == Some(SIGTSTP) {
                self.signal = None;
                drop(screen);
                signal_hook::low_level::raise(SIGSTOP)?;
                screen = Screen::enter()?;
                self.app.check_again();
            }
        }
        Ok(())
    }

    /// Once the screen is gone, waits for the actions that must not be cut short.
    fn wait_for_unfinished(&mut self, say: impl Fn(&str)) -> Result<()> {
        if self.must_wait() {
            say("finishing what was asked for; Ctrl-C leaves at once");
        }
        while self.must_wait() {
            let event = self.events.recv()?;
            if matches!(event, ConsoleEvent::Input(_)) {
                continue;
            }
            self.app.notice = None;
            self.handle(event)?;
            if let Some(notice) = &self.app.notice {
                say(&notice.text);
            }
        }
        Ok(())
    }

    fn must_wait(&self) -> bool {
        self.unfinished > 0 && self.signal.is_none()
    }

    /// Waits for one event, and handles it together with those that came behind it.
    fn handle_events(&mut self, timeout: Duration) -> Result<()> {
        let Ok(first) = self.events.recv_timeout(timeout) else { return Ok(()) };
        self.handle(first)?;
        for _ in 1..EVENTS_PER_FRAME {
            let Ok(next) = self.events.try_recv() else { break };
            self.handle(next)?;
        }
        Ok(())
    }

    fn handle(&mut self, event: ConsoleEvent) -> Result<()> {
        match event {
            ConsoleEvent::Input(input) => self.on_input(input.context("cannot read the terminal")?),
            ConsoleEvent::Signal(signal) => self.signal = Some(signal),
            ConsoleEvent::Update(update) => self.app.on_update(update),
            ConsoleEvent::TaskStarted { task, outcome } => {
                self.unfinished -= 1;
                self.app.on_task_started(&task.session, &task.text, &outcome);
                self.task_failure =
                    outcome.err().filter(|problem| problem.code != Code::AgentCancelled);
            }
            ConsoleEvent::ActionEnded { action, outcome } => {
                if action.delays_exit() {
                    self.unfinished -= 1;
                }
                self.app.on_action_ended(action, outcome);
            }
        }
        self.feed_typed_ahead();
        Ok(())
    }

    /// Queues an input for the app, but for the keys that must work at once.
    fn on_input(&mut self, input: Input) {
        if let Event::Key(key) = input.event {
            if key.kind == KeyEventKind::Release {
                return;
            }
            let is_ctrl = |letter| {
                key.modifiers == KeyModifiers::CONTROL && key.code == KeyCode::Char(letter)
            };
            if is_ctrl('z') {
                self.signal = Some(SIGTSTP);
                return;
            }
            // A station that does not answer must not keep anyone from leaving.
            if is_ctrl('c') && !self.app.takes_keys() {
                self.app.is_leaving = true;
                return;
            }
        }
        self.typed_ahead.push_back(input);
    }

    fn feed_typed_ahead(&mut self) {
        while self.app.takes_keys() && !self.app.is_leaving {
            let Some(input) = self.typed_ahead.pop_front() else { break };
            match input.event {
                Event::Key(key) => self.app.on_key(key, input.read_at),
                Event::Paste(text) => self.app.on_paste(&text),
                _ => {}
            }
            for request in mem::take(&mut self.app.requests) {
                match request {
                    Request::Perform(action) => self.start_action(action),
                    Request::StartTask { text } => self.start_task_from_text(&text),
                }
            }
        }
    }

    fn start_action(&mut self, action: Action) {
        if action.delays_exit() {
            self.unfinished += 1;
        }
        let tasks = self.tasks.clone();
        self.in_background(move |station| {
            let outcome = perform(&action, station, &tasks).map_err(|error| Problem::of(&error));
            ConsoleEvent::ActionEnded { action, outcome }
        });
    }

    fn start_task_from_text(&mut self, text: &str) {
        let is_headless = false;
        match Task::find(self.station, text, None, is_headless) {
            Ok(task) => self.start_task(task),
            Err(error) => self.app.warn(Problem::of(&error).message),
        }
    }

    fn start_task(&mut self, task: Task) {
        self.app.open_new_task(Card::blank(task.bead.as_str(), task.session.clone(), task.title()));
        self.tasks.push(task.clone());
        self.unfinished += 1;
        self.in_background(move |station| {
            let outcome = match task.begin(station) {
                Ok(_) => Ok(()),
                Err(error) => Err(Problem::of(&error)),
            };
            ConsoleEvent::TaskStarted { task: Box::new(task), outcome }
        });
    }
}
