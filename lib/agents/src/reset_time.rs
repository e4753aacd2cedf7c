//! When a limit ends, from the words in which an agent says so.

use jiff::civil::{Date, Time};
use jiff::{Span, Timestamp, ToSpan, ZonedDateTime};

/// Reads `try again at 3:45 pm`, `try again at jan 5th, 2027 3:45 pm` or `try again in 2 hours 5
/// minutes`. The message is in lower case, and its times are local.
pub(crate) fn stated_in(message: &str, now: &ZonedDateTime) -> Option<Timestamp> {
    let sentence_after = |words| message.split_once(words)?.1.split(['.', '"', '\n']).next();
    if let Some(span) = sentence_after("try again in ") {
        let span: Span = span.trim_start_matches('~').parse().ok()?;
        return Some(now.checked_add(span).ok()?.timestamp());
    }
    let words: Vec<&str> = sentence_after("try again at ")?.split_whitespace().collect();
    let (date, clock) = words.split_at_checked(words.len().checked_sub(2)?)?;
    let time = Time::strptime("%I:%M %p", clock.join(" ")).ok()?;
    let date = match date {
        [] => now.date(),
        [month, day, year] => {
            let day = day.trim_end_matches(|c: char| !c.is_ascii_digit());
            Date::strptime("%b %d %Y", format!("{month} {day} {year}")).ok()?
        }
        _ => return None,
    };
    // The seconds are cut off, so the limit may last to the end of that minute.
    let minute = date.to_datetime(time).to_zoned_datetime(now.time_zone().clone()).ok()?;
    Some(minute.checked_add(1.minute()).ok()?.timestamp())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_wording_gives_its_time() {
        let now: ZonedDateTime = "2027-01-02T13:00+02:00[+02:00]".parse().unwrap();
        for (message, expected) in [
            ("limit. or try again at 3:45 pm.", Some("2027-01-02T13:46:00Z")),
            ("try again at jan 5th, 2027 12:05 am.", Some("2027-01-04T22:06:00Z")),
            ("try again in 2 days 3 hours 5 minutes.", Some("2027-01-04T14:05:00Z")),
            ("try again in ~90 min.", Some("2027-01-02T12:30:00Z")),
            ("try again in a while", None),
            ("try again at once", None),
            ("try again later", None),
        ] {
            let found = stated_in(message, &now).map(|at| at.to_string());
            assert_eq!(found.as_deref(), expected, "{message}");
        }
    }
}
