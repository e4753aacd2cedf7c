//! Adding to a list in someone's JSON file, and taking out again, with every other byte as it was.

use std::ops::Range;

use anyhow::Result;
use grid_model::Code;
use indexmap::IndexMap;
use serde_json::value::RawValue;
use serde_json::{Value, json};

/// An object or a list: where it lies, and each member's key and value.
struct Container {
    span: Range<usize>,
    members: Vec<(Option<String>, Range<usize>)>,
}

impl Container {
    fn at(text: &str, span: Range<usize>, is_list: bool) -> Result<Self> {
        let locate = |part: &str| {
            let start = part.as_ptr().addr() - text.as_ptr().addr();
            start..start + part.len()
        };
        let own = text[span].trim_start_matches('\u{feff}').trim();
        let members = if is_list {
            serde_json::from_str::<Vec<&RawValue>>(own)
                .map(|all| all.iter().map(|raw| (None, locate(raw.get()))).collect())
        } else {
            serde_json::from_str::<IndexMap<String, &RawValue>>(own).map(|all| {
                all.into_iter().map(|(key, raw)| (Some(key), locate(raw.get()))).collect()
            })
        };
        Ok(Self {
            span: locate(own),
            members: members.map_err(|error| Code::BadInput.error(error.to_string()))?,
        })
    }

    fn find(&self, key: &str) -> Option<usize> {
        self.members.iter().position(|(own, _)| own.as_deref() == Some(key))
    }

    /// The containers along `path`, as far as they exist. The last of a whole path is a list.
    fn along(text: &str, path: &[&str]) -> Result<Vec<Self>> {
        let mut found = vec![Self::at(text, 0..text.len(), false)?];
        for (depth, key) in path.iter().enumerate() {
            let Some(at) = found[depth].find(key) else { break };
            found.push(Self::at(
                text,
                found[depth].members[at].1.clone(),
                depth + 1 == path.len(),
            )?);
        }
        Ok(found)
    }
}

/// Adds an entry to the list at `path`, making what is missing on the way.
pub(super) fn append(text: &str, path: &[&str], entry: Value) -> Result<String> {
    let found = Container::along(text, path)?;
    let (depth, Container { span, members }) = (found.len() - 1, &found[found.len() - 1]);
    let member = match &path[depth..] {
        [] => format!("{entry:#}"),
        [key, rest @ ..] => format!(
            "{}: {:#}",
            json!(key),
            rest.iter().rfold(json!([entry]), |inner, key| json!({ *key: inner }))
        ),
    };
    let (end, indent) = (if text.contains("\r\n") { "\r\n" } else { "\n" }, "  ".repeat(depth));
    let member = format!("\n{member}").replace('\n', &format!("{end}{indent}  "));
    Ok(match members.iter().map(|(_, value)| value.end).max() {
        Some(last) => format!("{},{member}{}", &text[..last], &text[last..]),
        None => {
            format!("{}{member}{end}{indent}{}", &text[..span.start + 1], &text[span.end - 1..])
        }
    })
}

/// Takes entries out of the list at `path`, and with the last one whatever held only that.
pub(super) fn remove(
    text: &str,
    path: &[&str],
    is_meant: &dyn Fn(&Value) -> bool,
) -> Result<String> {
    let found = Container::along(text, path)?;
    let is_entry = |(_, span): &(_, Range<usize>)| {
        serde_json::from_str(&text[span.clone()]).is_ok_and(|entry| is_meant(&entry))
    };
    let Some(mut at) =
        found.get(path.len()).and_then(|list| list.members.iter().position(is_entry))
    else {
        return Ok(text.into());
    };
    let mut depth = path.len();
    while depth > 0 && found[depth].members.len() == 1 {
        depth -= 1;
        at = found[depth].find(path[depth]).unwrap_or(0);
    }
    let Container { span, members } = &found[depth];
    let end = members[at].1.end;
    let cut = match at {
        _ if members.len() == 1 => span.start + 1..span.end - 1,
        0 => span.start + 1..end + text[end..].find(',').map_or(0, |comma| comma + 1),
        _ => members[at - 1].1.end.min(end)..end,
    };
    let rest = format!("{}{}", &text[..cut.start], &text[cut.end..]);
    if rest.len() < text.len() { remove(&rest, path, is_meant) } else { Ok(rest) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_added_is_there_and_its_removal_restores_every_byte() {
        for before in [
            "{}\n",
            "\u{feff}{\r\n\t\"a\": [1,  2]\r\n}",
            r#"{"hooks":{"A":[0]},"z":1.50}"#,
            r#"{"hooks": {"B": ["é"]}}"#,
        ] {
            let after = append(before, &["hooks", "A"], json!({ "ours": true })).unwrap();
            let whole: Value = serde_json::from_str(after.trim_start_matches('\u{feff}')).unwrap();
            assert_eq!(whole["hooks"]["A"].as_array().unwrap().last().unwrap()["ours"], true);
            assert_eq!(
                remove(&after, &["hooks", "A"], &|entry| entry["ours"] == true).unwrap(),
                before
            );
        }
        assert_eq!(
            remove(r#"{"A":[1, 2,1]}"#, &["A"], &|entry| entry == 1).unwrap(),
            r#"{"A":[ 2]}"#
        );
        assert!(
            ["[]", "{", r#"{"hooks": []}"#].iter().all(|bad| append(
                bad,
                &["hooks", "A"],
                json!(1)
            )
            .is_err())
        );
    }
}
