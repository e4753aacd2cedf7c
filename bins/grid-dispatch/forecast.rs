//! The night as it would go if every agent succeeded and nobody merged.

use std::collections::{BTreeSet, HashMap};

use anyhow::Result;
use grid_cli::layout::{screen_width, wrapped};
use grid_model::{Allowance, Bead, text, time};
use grid_records::pauses;
use grid_runtime::DaySpending;
use grid_station::Station;

use crate::history::{self, Usual};
use crate::prospects::{Line, Prospect, Prospects};

const MOST_WAITING_SHOWN: usize = 40;

struct Night<'a> {
    station: &'a Station,
    prospects: &'a Prospects,
    usual: Option<Usual>,
    /// Why no bead is stacked, if none is.
    no_stacks: Option<String>,
    has_forge: bool,
    free_prs: usize,
    left: Allowance,
    /// The unmerged beads beneath each one that will be in review.
    beneath: HashMap<&'a str, BTreeSet<&'a str>>,
    waves: Vec<Vec<&'a Bead>>,
    /// Why each bead waits that the forecast has found out more about.
    reasons: HashMap<&'a str, String>,
    caps: BTreeSet<String>,
}

impl<'a> Night<'a> {
    fn of(station: &'a Station, prospects: &'a Prospects) -> Result<Self> {
        let substation = &station.substations()?.remove(0);
        let no_stacks = if station.settings.stack.is_on() {
            grid_steps::obstacle_to_stacks(station, substation).unwrap_or_default()
        } else {
            Some("stack.depth is 0".into())
        };
        let spent = DaySpending::of(station).unwrap_or_default().total();
        let mut night = Self {
            station,
            prospects,
            usual: history::usual(station)?,
            no_stacks,
            has_forge: grid_steps::has_forge(station, substation).unwrap_or(false),
            free_prs: prospects.free_prs,
            left: Allowance::of_day(&station.settings).less(spent),
            beneath: HashMap::new(),
            waves: Vec::new(),
            reasons: HashMap::new(),
            caps: BTreeSet::new(),
        };
        night.play()?;
        Ok(night)
    }

    fn play(&mut self) -> Result<()> {
        let mut waiting = Vec::new();
        for (line, bead) in self.prospects.work() {
            match line.prospect {
                Prospect::UnderWay | Prospect::InReview => self.add_claimed(line, bead)?,
                Prospect::Ready | Prospect::AfterOthers => waiting.push(bead),
                Prospect::Held | Prospect::Hindered => {}
            }
        }
        loop {
            let has_its_turn = |bead: &mut &Bead| {
                self.prospects.awaited_by(bead).all(|id| self.beneath.contains_key(id))
            };
            let mut wave = Vec::from_iter(waiting.extract_if(.., has_its_turn));
            if wave.is_empty() {
                return Ok(());
            }
            wave.retain(|bead| self.admit(bead));
            if !wave.is_empty() {
                self.waves.push(wave);
            }
        }
    }

    fn add_claimed(&mut self, line: &Line, bead: &'a Bead) -> Result<()> {
        let record = grid_records::read(self.station, &line.bead)?;
        let below = grid_records::beneath(self.station, &record)?;
        let known =
            |id: &str| self.prospects.unfinished.get_key_value(id).map(|(id, _)| id.as_str());
        let ids =
            below.unmerged(&record).into_iter().filter_map(|it| known(it.id.as_str())).collect();
        self.beneath.insert(bead.text("id"), ids);
        Ok(())
    }

    /// Says whether the bead would begin, and counts it against the caps if so.
    fn admit(&mut self, bead: &'a Bead) -> bool {
        let awaited = Vec::from_iter(self.prospects.awaited_by(bead));
        let mut beneath = BTreeSet::from_iter(awaited.iter().copied());
        beneath.extend(awaited.iter().flat_map(|id| &self.beneath[id]));
        let depth = self.station.settings.stack.depth;
        let opens_pr = self.has_forge && awaited.is_empty();
        let cap = match &self.no_stacks {
            Some(why) if !awaited.is_empty() => {
                let names = Vec::from_iter(awaited.iter().map(|id| id.to_string()));
                let reason =
                    format!("it waits for you to merge {}, since {why}", text::some_of(&names));
                self.reasons.insert(bead.text("id"), reason);
                return false;
            }
            _ if beneath.len() > depth as usize => format!("stack.depth ({depth})"),
            _ if opens_pr && self.free_prs == 0 => {
                format!("budget.open_prs ({})", self.station.settings.budget.open_prs.0)
            }
            _ if self.left.usd <= 0.0 => {
                format!("budget.day_usd (${})", self.station.settings.budget.day_usd.0)
            }
            _ if self.left.is_spent() => {
                format!("budget.day_tokens ({})", self.station.settings.budget.day_tokens.0)
            }
            _ => {
                self.free_prs -= usize::from(opens_pr);
                if let Some(usual) = &self.usual {
                    self.left.usd -= usual.usd.unwrap_or(0.0);
                    self.left.tokens = self.left.tokens.saturating_sub(usual.tokens);
                }
                self.beneath.insert(bead.text("id"), beneath);
                return true;
            }
        };
        self.reasons.insert(bead.text("id"), format!("it would pass {cap}"));
        self.caps.insert(cap);
        false
    }

    fn estimate(&self) -> String {
        let count: usize = self.waves.iter().map(Vec::len).sum();
        let begun = format!("{} would begin", text::counted(count, "bead"));
        let (Some(usual), 1..) = (&self.usual, count) else {
            let unknown = if count > 0 {
                " There is no history here to estimate cost or time from."
            } else {
                ""
            };
            return format!("{begun}.{unknown}");
        };
        let jobs = self.station.settings.dispatch.jobs.0;
        let turns: usize = self.waves.iter().map(|wave| wave.len().div_ceil(jobs)).sum();
        let cost = match usual.usd {
            Some(usd) => format!(" and ${:.2}", usd * count as f64),
            None if usual.tokens > 0 => format!(" and {} tokens", usual.tokens * count as u64),
            None => String::new(),
        };
        format!(
            "{begun}. Going by the last {} here, their agents take about {}{cost}. Verify and CI add to that time.",
            text::counted(usual.sessions, "bead"),
            time::roughly(usual.time * turns as u32)
        )
    }
}

struct Page {
    text: String,
    width: usize,
}

impl Page {
    fn heading(&mut self, heading: &str) {
        self.text += &format!("{}{heading}\n", if self.text.is_empty() { "" } else { "\n" });
    }

    fn add(&mut self, indent: usize, words: &str, most_lines: usize) {
        for line in wrapped(words, self.width - indent, most_lines) {
            self.text += &format!("{}{line}\n", " ".repeat(indent));
        }
    }

    fn bead(&mut self, bead: &Bead, detail: &str) {
        self.add(2, &format!("{}: {}", bead.text("id"), bead.text("title")), 1);
        if !detail.is_empty() {
            self.add(6, detail, 3);
        }
    }
}

pub(crate) fn describe(station: &Station, prospects: &Prospects) -> Result<String> {
    let night = Night::of(station, prospects)?;
    let mut page = Page { text: String::new(), width: screen_width() };
    let (claimed, others): (Vec<_>, Vec<_>) =
        prospects.work().partition(|(line, _)| line.is_claimed());
    if !claimed.is_empty() {
        page.heading(&format!("Begun already ({})", claimed.len()));
    }
    for (line, bead) in claimed {
        page.bead(bead, &line.plan.reason);
    }
    for (number, wave) in (1..).zip(&night.waves) {
        page.heading(&format!("Wave {number} ({})", wave.len()));
        for bead in wave {
            let on = Vec::from_iter(prospects.awaited_by(bead)).join(", ");
            let detail = match grid_agents::Choice::of(&station.settings.agent, bead) {
                Err(problem) => format!("its agent will not start: {problem}"),
                Ok(_) if on.is_empty() => String::new(),
                Ok(_) => format!("stacked on {on}"),
            };
            page.bead(bead, &detail);
        }
    }
    let waiting =
        Vec::from_iter(others.iter().filter(|(_, it)| !night.beneath.contains_key(it.text("id"))));
    if !waiting.is_empty() {
        page.heading(&format!("Will wait ({})", waiting.len()));
    }
    for (line, bead) in waiting.iter().take(MOST_WAITING_SHOWN) {
        page.bead(bead, night.reasons.get(bead.text("id")).unwrap_or(&line.plan.reason));
    }
    if waiting.len() > MOST_WAITING_SHOWN {
        page.add(
            2,
            &format!("and {} more; --json lists all", waiting.len() - MOST_WAITING_SHOWN),
            1,
        );
    }
    page.heading("If every agent succeeds, and nobody merges meanwhile");
    page.add(2, &night.estimate(), 4);
    if !night.caps.is_empty() {
        page.add(
            2,
            &format!("It would stop at {}.", Vec::from_iter(night.caps).join(", and at ")),
            3,
        );
    }
    for pause in pauses::current(station)? {
        page.add(2, &format!("But now {pause}."), 4);
    }
    Ok(page.text)
}
