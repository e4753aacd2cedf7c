//! Cutting any stream of JSON into single objects, in constant memory.

use std::io::{BufRead, BufReader, Read};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::{Code, Problem, text};

const MAX_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 100;
const BYTE_ORDER_MARK: [u8; 3] = [0xef, 0xbb, 0xbf];

/// The objects of a stream, each as compact JSON with the line on which it starts.
///
/// They may stand one to a line, pretty-printed, in arrays or in bd's envelope. The first error
/// ends the stream.
pub struct JsonObjects {
    input: BufReader<Box<dyn Read + Send>>,
    line: usize,
    position: Position,
    /// What is left of an envelope's contents, last first.
    unwrapped: Vec<(usize, String)>,
}

#[derive(Clone, Copy, PartialEq)]
enum Position {
    Top,
    ArrayStart,
    AfterElement,
    AfterComma,
    End,
}

#[derive(Deserialize)]
struct Envelope<'a> {
    schema_version: Option<IgnoredAny>,
    id: Option<IgnoredAny>,
    bead: Option<IgnoredAny>,
    #[serde(borrow)]
    data: Option<&'a RawValue>,
}

impl JsonObjects {
    pub fn new(input: impl Read + Send + 'static) -> Self {
        let input = BufReader::with_capacity(1 << 16, Box::new(text::decoded(input)) as _);
        Self { input, line: 1, position: Position::Top, unwrapped: Vec::new() }
    }

    /// Whether the start of another record has already arrived.
    pub fn has_buffered_object(&self) -> bool {
        !self.unwrapped.is_empty() || self.input.buffer().contains(&b'{')
    }

    /// The error for input that is wrong at `line`.
    pub fn bad_input(line: usize, what: impl std::fmt::Display) -> Problem {
        Code::BadInput
            .error(format!("input line {line}: {what}"))
            .hint("input is JSON objects: one to a line, pretty-printed or in an array")
    }

    fn buffer(&mut self) -> Result<&[u8], Problem> {
        let line = self.line;
        self.input.fill_buf().map_err(|error| Self::bad_input(line, error))
    }

    fn read_next(&mut self) -> Result<Option<(usize, String)>, Problem> {
        use Position::*;
        loop {
            if let Some(record) = self.unwrapped.pop() {
                return Ok(Some(record));
            }
            match (self.buffer()?.first().copied(), self.position) {
                (None, Top) => return Ok(None),
                (None, _) => {
                    return Err(Self::bad_input(self.line, "the input ends inside an array"));
                }
                (Some(b'\n'), _) => self.line += 1,
                (Some(b' ' | b'\t' | b'\r'), _) => {}
                // Files joined with `cat` each bring their own mark.
                (Some(byte), Top) if BYTE_ORDER_MARK.contains(&byte) => {}
                (Some(b'['), Top) => self.position = ArrayStart,
                (Some(b']'), ArrayStart | AfterElement) => self.position = Top,
                (Some(b','), AfterElement) => self.position = AfterComma,
                (Some(b'{'), Top | ArrayStart | AfterComma) => {
                    self.read_object()?;
                    if self.position != Top {
                        self.position = AfterElement;
                    }
                    continue;
                }
                (Some(_), position) => {
                    let wanted = if position == AfterElement { "',' or ']'" } else { "an object" };
                    let rest = String::from_utf8_lossy(self.input.buffer());
                    let found = text::head(rest.lines().next().unwrap_or(""), 40);
                    return Err(Self::bad_input(
                        self.line,
                        format!("expected {wanted}, found {found:?}"),
                    ));
                }
            }
            self.input.consume(1);
        }
    }

    fn read_object(&mut self) -> Result<(), Problem> {
        let first_line = self.line;
        let (mut bytes, mut scanner) = (Vec::new(), Scanner::default());
        let too_much = |what| Code::BadInput.error(format!("input line {first_line}: {what}"));
        loop {
            let buffer = self.buffer()?;
            let end = buffer.iter().position(|byte| scanner.ends_at(*byte));
            let taken = end.map_or(buffer.len(), |at| at + 1);
            bytes.extend_from_slice(&buffer[..taken]);
            self.input.consume(taken);
            if scanner.depth > MAX_DEPTH {
                return Err(too_much(format!("a record nests deeper than {MAX_DEPTH} levels")));
            } else if bytes.len() > MAX_BYTES {
                return Err(too_much("a record is larger than 16 MiB".into()));
            } else if end.is_some() || taken == 0 {
                break;
            }
        }
        let lines_in = |bytes: &[u8]| bytes.iter().filter(|byte| **byte == b'\n').count();
        self.line += lines_in(&bytes);
        let json = std::str::from_utf8(&bytes).map_err(|error| {
            Self::bad_input(
                first_line + lines_in(&bytes[..error.valid_up_to()]),
                "this is not UTF-8",
            )
        })?;
        let records = unwrap(json).map_err(|error| {
            let said = error.to_string();
            let what = said.split(" at line ").next().unwrap_or(&said);
            // A record that lacks its end is only noticed on a later line.
            match error.line().saturating_sub(1) {
                0 => Self::bad_input(first_line, what),
                later => Self::bad_input(
                    first_line + later,
                    format!("{what}, in the record that starts on line {first_line}"),
                ),
            }
        })?;
        self.unwrapped.extend(records.into_iter().rev().map(|json| (first_line, compact(json))));
        Ok(())
    }
}

impl Iterator for JsonObjects {
    type Item = Result<(usize, String), Problem>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.position == Position::End {
            return None;
        }
        let next = self.read_next().transpose();
        if !matches!(next, Some(Ok(_))) {
            self.position = Position::End;
        }
        next
    }
}

/// Checks the object's syntax, and gives its contents if it is bd's envelope.
fn unwrap(json: &str) -> serde_json::Result<Vec<&str>> {
    match serde_json::from_str(json)? {
        Envelope { schema_version: Some(_), id: None, bead: None, data: Some(data) } => {
            if !data.get().starts_with('[') {
                return Ok(vec![data.get()]);
            }
            let elements: Vec<&RawValue> = serde_json::from_str(data.get())?;
            Ok(elements.into_iter().map(RawValue::get).collect())
        }
        _ => Ok(vec![json]),
    }
}

fn compact(json: &str) -> String {
    let mut scanner = Scanner::default();
    let mut compact = json.to_owned();
    compact.retain(|c| {
        scanner.ends_at(u8::try_from(c).unwrap_or(b'x'));
        scanner.in_string || !c.is_ascii_whitespace()
    });
    compact
}

/// Finds where an object ends without parsing it, so that limits apply before memory is spent.
#[derive(Default)]
struct Scanner {
    depth: usize,
    in_string: bool,
    escaped: bool,
    last: u8,
}

impl Scanner {
    /// Whether there is no use in reading on: the object is whole, too deep or plainly broken.
    fn ends_at(&mut self, byte: u8) -> bool {
        if self.in_string {
            self.in_string = self.escaped || byte != b'"';
            self.escaped = !self.escaped && byte == b'\\';
            return byte == b'\n';
        }
        if byte.is_ascii_whitespace() {
            return false;
        }
        let last = std::mem::replace(&mut self.last, byte);
        match byte {
            b'"' => self.in_string = true,
            // The next record begins where this one should have ended.
            b'{' if !matches!(last, 0 | b':' | b',' | b'[') => return true,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        self.depth == 0 || self.depth > MAX_DEPTH
    }
}

#[cfg(test)]
mod tests {
    use std::io::Cursor;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use serde_json::{Value, json};

    use super::*;

    fn read(input: impl Into<Vec<u8>>) -> (Vec<String>, Option<String>) {
        let (mut records, mut error) = (Vec::new(), None);
        for record in JsonObjects::new(Cursor::new(input.into())) {
            match record {
                Ok((_, json)) => records.push(json),
                Err(problem) => error = Some(problem.message),
            }
        }
        (records, error)
    }

    #[test]
    fn every_layout_gives_the_same_records() {
        let (a, b) = (r#"{"id":"a }\" é"}"#, r#"{"id":"b"}"#);
        let lines = format!("{a}\n{b}\n");
        let utf16 = format!("\u{feff}{lines}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let layouts = [
            format!("{a}{b}"),
            format!("\u{feff}{a}\r\n\r\n\u{feff}{b}\r\n"),
            format!("[]\n[\n {a},\n {b}\n]\n"),
            format!(r#"{{"data": [{a}, {b}], "schema_version": 1}}"#),
            format!(r#"{{"schema_version":1,"data":[]}} {{"schema_version":1,"data":{a}}} {b}"#),
        ];
        for input in layouts.map(String::into_bytes).into_iter().chain([lines.into_bytes(), utf16])
        {
            assert_eq!(read(input), (vec![a.into(), b.into()], None));
        }
    }

    #[test]
    fn an_error_names_its_line_and_follows_the_good_records() {
        for (bad, says) in [
            (&b"{\"id\":}"[..], "line 3: expected value"),
            (b"{\n\"id\": tru\n}", "starts on line 3"),
            (b"{\"id\":\"b\"\n{\"id\":\"c\"}", "starts on line 3"),
            (b"{\"id\":\"b", "line 3: EOF"),
            (b"app-1\n", "line 3: expected an object, found \"app-1\""),
            (b"{\"id\":\"\xff\"}", "line 3: this is not UTF-8"),
            (b"[", "line 3: the input ends inside an array"),
        ] {
            let (records, error) = read([b"{\"id\":\"a\"}\n\n", bad].concat());
            assert_eq!(records.len(), 1);
            assert!(error.as_ref().unwrap().contains(says), "{error:?}");
        }
    }

    #[test]
    fn endless_records_are_refused_at_the_limit() {
        for (start, filler, says) in
            [("{\"a\":\"", b'x', "16 MiB"), ("{\"a\":", b'[', "100 levels")]
        {
            let mut records = JsonObjects::new(Cursor::new(start).chain(std::io::repeat(filler)));
            assert!(records.next().unwrap().unwrap_err().message.contains(says));
            assert!(records.next().is_none());
        }
    }

    fn values() -> impl Strategy<Value = Value> {
        let leaf =
            prop_oneof![any::<i64>().prop_map(Value::from), "[ -~é\n]*".prop_map(Value::from)];
        leaf.prop_recursive(4, 24, 4, |inner| {
            prop_oneof![
                prop::collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                (".*", inner).prop_map(|(key, value)| json!({ key: value })),
            ]
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn pretty_records_come_back_compact(values in prop::collection::vec(values(), 0..4)) {
            let records: Vec<Value> = values.into_iter().map(|value| json!({"x": value})).collect();
            let expected = records.iter().map(Value::to_string).collect();
            prop_assert_eq!(read(format!("{:#}", Value::from(records))), (expected, None));
        }

        #[test]
        fn whatever_is_accepted_is_json(input in "[\\[\\]{}\",:\\\\a1 \n]{0,24}") {
            for record in read(input).0 {
                prop_assert!(serde_json::from_str::<Value>(&record).is_ok());
            }
        }
    }
}
