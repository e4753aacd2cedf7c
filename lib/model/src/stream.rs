//! Cutting any stream of JSON into single objects, in constant memory.

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{BufRead, BufReader, Read};

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;

use crate::error::{Code, Problem};
use crate::text;

const MAX_BYTES: usize = 16 << 20;
const MAX_DEPTH: usize = 100;
const MOST_VALUES: usize = 100_000;

/// About how many values a JSON text has. A parsed value takes up to a hundred times its text's
/// size in memory, so a limit on bytes is not enough.
pub fn count_json_values(json: &str) -> usize {
    let mut scanner = Scanner::default();
    let mut count = 1;
    for byte in json.bytes() {
        scanner.advance(byte);
        if !scanner.is_in_string && matches!(byte, b'{' | b'[' | b',') {
            count += 1;
        }
    }
    count
}

/// Iterates over the objects of a stream. Each comes as the line on which it starts, and its
/// compact JSON.
///
/// The objects may stand one to a line, pretty-printed, in arrays or in bd's envelope. The first
/// error ends the stream.
pub struct JsonObjects {
    input: BufReader<Box<dyn Read + Send>>,
    /// The line that the next byte of input is on.
    line: usize,
    position: Position,
    /// Objects that have been read and not yet returned. An envelope can hold several.
    pending: VecDeque<(usize, String)>,
}

/// Where the input stands between two objects.
#[derive(Clone, Copy, PartialEq)]
enum Position {
    /// Outside any array.
    Top,
    ArrayStart,
    AfterElement,
    AfterComma,
    /// After the end of the input, or after an error.
    End,
}

/// The fields that tell bd's envelope from a bead or a job.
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
        let input: Box<dyn Read + Send> = Box::new(text::decoded(input));
        let input = BufReader::with_capacity(1 << 16, input);
        Self { input, line: 1, position: Position::Top, pending: VecDeque::new() }
    }

    /// Whether the start of another object has already arrived.
    pub fn has_buffered_object(&self) -> bool {
        !self.pending.is_empty() || self.input.buffer().contains(&b'{')
    }

    /// The error for input that is wrong at `line`.
    pub fn bad_input(line: usize, what: impl Display) -> Problem {
        error_at(line, what)
            .hint("input is JSON objects: one to a line, pretty-printed or in an array")
    }

    /// The next bytes of input. They are empty only at its end.
    fn fill_buffer(&mut self) -> Result<&[u8], Problem> {
        let line = self.line;
        self.input.fill_buf().map_err(|error| Self::bad_input(line, error))
    }

    fn read_next(&mut self) -> Result<Option<(usize, String)>, Problem> {
        while self.pending.is_empty() && self.skip_to_object()? {
            self.read_object()?;
            if self.position != Position::Top {
                self.position = Position::AfterElement;
            }
        }
        Ok(self.pending.pop_front())
    }

    /// Skips white space and the punctuation of arrays. Returns false at the end of the input.
    fn skip_to_object(&mut self) -> Result<bool, Problem> {
        use Position::{AfterComma, AfterElement, ArrayStart, Top};
        while let Some(&byte) = self.fill_buffer()?.first() {
            match (byte, self.position) {
                (b'{', Top | ArrayStart | AfterComma) => return Ok(true),
                (b'\n', _) => self.line += 1,
                (b' ' | b'\t' | b'\r', _) => {}
                (b'[', Top) => self.position = ArrayStart,
                (b']', ArrayStart | AfterElement) => self.position = Top,
                (b',', AfterElement) => self.position = AfterComma,
                (_, AfterElement) => return Err(self.expected("',' or ']'")),
                _ => return Err(self.expected("an object")),
            }
            self.input.consume(1);
        }
        if self.position != Top {
            return Err(Self::bad_input(self.line, "the input ends inside an array"));
        }
        Ok(false)
    }

    /// The error for input that goes on with something other than `wanted`.
    fn expected(&self, wanted: &str) -> Problem {
        let rest = String::from_utf8_lossy(self.input.buffer());
        let found = text::head(rest.lines().next().unwrap_or(""), 40);
        Self::bad_input(self.line, format!("expected {wanted}, found {found:?}"))
    }

    /// Reads one object, and adds it to `pending`. An envelope adds its contents instead.
    fn read_object(&mut self) -> Result<(), Problem> {
        let first_line = self.line;
        let bytes = self.read_object_bytes()?;
        self.line += count_line_breaks(&bytes);
        let json = std::str::from_utf8(&bytes).map_err(|error| {
            let line = first_line + count_line_breaks(&bytes[..error.valid_up_to()]);
            Self::bad_input(line, "this is not UTF-8")
        })?;
        let objects =
            open_envelope(json).map_err(|error| Self::syntax_error(first_line, &error))?;
        for object in objects {
            if object.len() > MOST_VALUES && count_json_values(object) > MOST_VALUES {
                return Err(error_at(first_line, "a record has more than 100,000 values"));
            }
            self.pending.push_back((first_line, compact(object)));
        }
        Ok(())
    }

    /// Takes the input up to the end of the object, or up to where it is plainly broken.
    fn read_object_bytes(&mut self) -> Result<Vec<u8>, Problem> {
        let mut bytes = Vec::new();
        let mut scanner = Scanner::default();
        loop {
            let buffer = self.fill_buffer()?;
            let end = buffer.iter().position(|byte| scanner.advance(*byte) == Scan::Stop);
            let taken = end.map_or(buffer.len(), |at| at + 1);
            bytes.extend_from_slice(&buffer[..taken]);
            self.input.consume(taken);
            if scanner.depth > MAX_DEPTH {
                let what = format!("a record nests deeper than {MAX_DEPTH} levels");
                return Err(error_at(self.line, what));
            }
            if bytes.len() > MAX_BYTES {
                return Err(error_at(self.line, "a record is larger than 16 MiB"));
            }
            if end.is_some() || taken == 0 {
                return Ok(bytes);
            }
        }
    }

    /// Restates serde's error with the input's line numbers, since serde counts from the object.
    fn syntax_error(first_line: usize, error: &serde_json::Error) -> Problem {
        let message = error.to_string();
        let what = message.split(" at line ").next().unwrap_or(&message);
        let line = first_line + error.line().saturating_sub(1);
        if line == first_line {
            return Self::bad_input(line, what);
        }
        // A record that lacks its end is only noticed on a later line.
        Self::bad_input(line, format!("{what}, in the record that starts on line {first_line}"))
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

fn error_at(line: usize, what: impl Display) -> Problem {
    Code::BadInput.error(format!("input line {line}: {what}"))
}

fn count_line_breaks(bytes: &[u8]) -> usize {
    bytes.iter().filter(|byte| **byte == b'\n').count()
}

/// Checks the object's syntax. Returns its contents if it is bd's envelope, and otherwise itself.
fn open_envelope(json: &str) -> serde_json::Result<Vec<&str>> {
    let Envelope { schema_version: Some(_), id: None, bead: None, data: Some(data) } =
        serde_json::from_str(json)?
    else {
        return Ok(vec![json]);
    };
    if !data.get().starts_with('[') {
        return Ok(vec![data.get()]);
    }
    let elements: Vec<&RawValue> = serde_json::from_str(data.get())?;
    Ok(elements.into_iter().map(RawValue::get).collect())
}

/// Removes the white space outside strings, and leaves all else as it was written.
fn compact(json: &str) -> String {
    let mut scanner = Scanner::default();
    let mut compact = json.to_owned();
    compact.retain(|c| {
        // The scanner tells only ASCII apart, so any letter can stand for a wider character.
        scanner.advance(u8::try_from(c).unwrap_or(b'x'));
        scanner.is_in_string || !c.is_ascii_whitespace()
    });
    compact
}

/// Finds where an object ends without parsing it, so that limits apply before memory is spent.
#[derive(Default)]
struct Scanner {
    depth: usize,
    is_in_string: bool,
    /// Whether the byte before was a backslash that escapes the next one.
    is_escaped: bool,
    /// The last byte that was neither white space nor inside a string.
    previous: Option<u8>,
}

#[derive(PartialEq)]
enum Scan {
    Continue,
    /// The object is whole, too deep or plainly broken.
    Stop,
}

impl Scanner {
    fn advance(&mut self, byte: u8) -> Scan {
        if self.is_in_string {
            self.is_in_string = self.is_escaped || byte != b'"';
            self.is_escaped = !self.is_escaped && byte == b'\\';
            // A JSON string cannot hold a raw line break.
            return if byte == b'\n' { Scan::Stop } else { Scan::Continue };
        }
        if byte.is_ascii_whitespace() {
            return Scan::Continue;
        }
        let expects_value = matches!(self.previous, None | Some(b':' | b',' | b'['));
        self.previous = Some(byte);
        match byte {
            b'"' => self.is_in_string = true,
            // The next record begins where this one should have ended.
            b'{' if !expects_value => return Scan::Stop,
            b'{' | b'[' => self.depth += 1,
            b'}' | b']' => self.depth = self.depth.saturating_sub(1),
            _ => {}
        }
        if self.depth == 0 || self.depth > MAX_DEPTH { Scan::Stop } else { Scan::Continue }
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
        let mut records = Vec::new();
        let mut error = None;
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
        let a = r#"{"id":"a }\" é"}"#;
        let b = r#"{"id":"b"}"#;
        let lines = format!("{a}\n{b}\n");
        let utf16 = format!("\u{feff}{lines}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let layouts = [
            format!("{a}{b}"),
            format!("\u{feff}{a}\r\n\r\n{b}\r\n"),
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
            ("\u{feff}{}".as_bytes(), r#"line 3: expected an object, found "\u{feff}{}""#),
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

    #[test]
    fn a_record_of_too_many_values_is_refused_and_a_text_counts_as_one() {
        let many = vec![json!({ "a": 0 }); 60_000];
        let (records, error) = read(json!({ "id": "a", "x": many }).to_string());
        assert!(records.is_empty() && error.unwrap().contains("100,000 values"));
        assert_eq!(read(json!({ "id": "a", "x": json!(many).to_string() }).to_string()).1, None);
        assert_eq!(read(json!({ "schema_version": 1, "data": many }).to_string()).1, None);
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
