//! The part of a long log that shows why a command failed.
//!
//! Some programs name the failure at their end. Others go on for pages after it, so the excerpt has
//! both the first places that tell of a failure and the end.

use std::collections::VecDeque;
use std::io::{BufRead, BufReader, Read};

/// How much is kept of the places that tell of a failure, and how much of the end.
const PART_BYTES: usize = 6 << 10;
/// A longer line is taken in pieces.
const LINE_BYTES: u64 = 1 << 10;
const LINES_BEFORE: usize = 4;
const LINES_AFTER: usize = 20;
const GAP: &str = "[…]\n";

/// GitHub Actions ends a failed step with this. Only its clean-up follows.
const END_OF_FAILED_STEP: &str = "##[error]Process completed with exit code";

/// How compilers and test runners mark a failure. A test with `error` in its name has none of these.
const MARKS: &str = "FAIL|Failed|ERROR|error:|error[|Error:|error TS|panic:|panicked at|Traceback|\
    Exception|not ok |fatal:|[error]|✗|✕|✖|●";

struct Line {
    number: usize,
    text: String,
}

/// Reads a log in constant memory. One that is short comes back whole.
pub fn of(log: impl Read) -> String {
    let mut log = BufReader::new(log);
    let mut excerpt = Excerpt::default();
    let mut bytes = Vec::new();
    for number in 0.. {
        bytes.clear();
        if !matches!(log.by_ref().take(LINE_BYTES).read_until(b'\n', &mut bytes), Ok(1..)) {
            break;
        }
        let text = String::from_utf8_lossy(&bytes).into_owned();
        let is_last_of_interest = text.contains(END_OF_FAILED_STEP);
        excerpt.add(Line { number, text });
        if is_last_of_interest {
            break;
        }
    }
    excerpt.into_text()
}

#[derive(Default)]
struct Excerpt {
    failures: Vec<Line>,
    failures_bytes: usize,
    end: VecDeque<Line>,
    end_bytes: usize,
    /// The lines before the one with this number belong to a failure.
    wanted_until: usize,
}

impl Excerpt {
    fn add(&mut self, line: Line) {
        self.end_bytes += line.text.len();
        self.end.push_back(line);
        while self.end_bytes > PART_BYTES {
            self.drop_first_of_end();
        }
    }

    fn drop_first_of_end(&mut self) {
        let has_room = self.failures_bytes < PART_BYTES;
        let Some(line) = self.end.pop_front() else { return };
        self.end_bytes -= line.text.len();
        if !has_room {
            return;
        }
        // Each line is looked at once, as it comes within a few lines of being dropped.
        let coming: Vec<&Line> = match line.number {
            0 => [&line].into_iter().chain(self.end.iter().take(LINES_BEFORE)).collect(),
            _ => self.end.get(LINES_BEFORE - 1).into_iter().collect(),
        };
        for later in coming {
            if MARKS.split('|').any(|mark| later.text.contains(mark)) {
                self.wanted_until = later.number + LINES_AFTER + 1;
            }
        }
        if line.number < self.wanted_until {
            self.failures_bytes += line.text.len();
            self.failures.push(line);
        }
    }

    fn into_text(self) -> String {
        let mut text = String::new();
        let mut expected = 0;
        for line in self.failures.into_iter().chain(self.end) {
            if line.number != expected {
                text += GAP;
            }
            text += &line.text;
            expected = line.number + 1;
        }
        text.trim_end().into()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn noise(lines: usize) -> String {
        (0..lines).map(|number| format!("test handles_error_{number} ... ok\n")).collect()
    }

    #[test]
    fn a_short_log_comes_back_whole() {
        assert_eq!(of("one\nerror: two\n".as_bytes()), "one\nerror: two");
    }

    #[test]
    fn a_failure_is_found_wherever_it_is() {
        for before in [0, 1, 3, 4, 5, 5000] {
            let failure = "FAILED test_sum\nexpected 4, got 5\n";
            let excerpt =
                of(format!("{}{failure}{}the end", noise(before), noise(5000)).as_bytes());
            assert!(excerpt.contains(failure) && excerpt.ends_with("the end"), "{before}");
            assert!(excerpt.len() < PART_BYTES + 2000, "{before}");
        }
    }

    #[test]
    fn the_clean_up_after_a_failed_step_is_left_out() {
        let log = format!("{}4 is not 5\n{END_OF_FAILED_STEP} 1.\n{}", noise(900), noise(900));
        assert!(
            of(log.as_bytes())
                .ends_with("4 is not 5\n##[error]Process completed with exit code 1.")
        );
    }

    #[test]
    fn endless_failures_and_endless_lines_stay_within_the_limit() {
        for log in ["error: again\n".repeat(100_000), "é".repeat(1_000_000)] {
            assert!(of(log.as_bytes()).len() < 2 * PART_BYTES + 2 * LINE_BYTES as usize);
        }
    }
}
