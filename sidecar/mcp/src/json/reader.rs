//! Checks a JSON text and records where each value lies.

use std::borrow::Cow;

use super::text::unescape;
use super::value::Value;
use crate::MAX_MESSAGE_BYTES;

pub const MAX_DEPTH: usize = 128;
/// Bounds the index, which costs 12 bytes for each key and value.
pub const MAX_VALUES: usize = 4_000_000;

const ESCAPED: u32 = 1 << 31;
const BLOCK: usize = 32;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum JsonError {
    #[error("not UTF-8 at byte {0}")]
    Encoding(usize),
    #[error("not valid JSON at byte {0}")]
    Syntax(usize),
    #[error("the object that ends at byte {0} has a duplicate key")]
    DuplicateKey(usize),
    #[error("nested deeper than the limit of {MAX_DEPTH} levels")]
    TooDeep,
    #[error("more than the limit of {MAX_VALUES} keys and values")]
    TooMany,
    #[error("larger than the limit of {} MiB", MAX_MESSAGE_BYTES >> 20)]
    TooLarge,
}

/// One key or value. Nodes lie in document order, so a subtree is a run of them.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Node {
    pub start: u32,
    pub end: u32,
    /// The index after this subtree. The top bit marks a string that holds an escape.
    link: u32,
}

impl Node {
    pub fn next(self) -> u32 {
        self.link & !ESCAPED
    }

    pub fn escaped(self) -> bool {
        self.link & ESCAPED != 0
    }

    pub fn string(self, text: &str) -> Cow<'_, str> {
        let inner = text.get(self.start as usize + 1..self.end as usize - 1).unwrap_or_default();
        if self.escaped() { Cow::Owned(unescape(inner)) } else { Cow::Borrowed(inner) }
    }
}

/// A checked JSON text with no duplicate keys.
#[derive(Debug, Clone)]
pub struct Json {
    pub(super) text: String,
    pub(super) nodes: Vec<Node>,
}

impl Json {
    pub fn parse(text: impl Into<String>) -> Result<Self, JsonError> {
        let text = text.into();
        if text.len() > MAX_MESSAGE_BYTES {
            return Err(JsonError::TooLarge);
        }
        let mut reader = Reader { text: &text, at: 0, nodes: Vec::with_capacity(32) };
        reader.value(0)?;
        if reader.peek().is_some() {
            return Err(reader.syntax());
        }
        let nodes = reader.nodes;
        Ok(Self { text, nodes })
    }

    pub fn from_bytes(bytes: Vec<u8>) -> Result<Self, JsonError> {
        Self::parse(String::from_utf8(bytes).map_err(|error| JsonError::Encoding(error.utf8_error().valid_up_to()))?)
    }

    pub fn root(&self) -> Value<'_> {
        Value::new(self, 0)
    }

    pub fn text(&self) -> &str {
        &self.text
    }
}

struct Reader<'a> {
    text: &'a str,
    at: usize,
    nodes: Vec<Node>,
}

impl Reader<'_> {
    fn syntax(&self) -> JsonError {
        JsonError::Syntax(self.at)
    }

    fn rest(&self) -> &[u8] {
        self.text.as_bytes().get(self.at..).unwrap_or_default()
    }

    fn byte(&self) -> Option<u8> {
        self.text.as_bytes().get(self.at).copied()
    }

    /// The next byte that is not white space.
    fn peek(&mut self) -> Option<u8> {
        while matches!(self.byte(), Some(b' ' | b'\n' | b'\r' | b'\t')) {
            self.at += 1;
        }
        self.byte()
    }

    fn eat(&mut self, byte: u8) -> bool {
        let found = self.peek() == Some(byte);
        self.at += usize::from(found);
        found
    }

    fn value(&mut self, depth: usize) -> Result<(), JsonError> {
        let first = self.peek().ok_or_else(|| self.syntax())?;
        let (index, start) = (self.nodes.len(), self.at);
        if index == MAX_VALUES {
            return Err(JsonError::TooMany);
        }
        self.nodes.push(Node::default());
        let mut flag = 0;
        match first {
            b'"' => flag = self.string()?,
            b'{' | b'[' if depth == MAX_DEPTH => return Err(JsonError::TooDeep),
            b'{' => self.object(depth + 1)?,
            b'[' => self.list(b']', |reader| reader.value(depth + 1))?,
            b't' => self.literal(b"true")?,
            b'f' => self.literal(b"false")?,
            b'n' => self.literal(b"null")?,
            _ => self.number()?,
        }
        let link = self.nodes.len() as u32 | flag;
        if let Some(node) = self.nodes.get_mut(index) {
            *node = Node { start: start as u32, end: self.at as u32, link };
        }
        Ok(())
    }

    fn list(&mut self, close: u8, mut item: impl FnMut(&mut Self) -> Result<(), JsonError>) -> Result<(), JsonError> {
        self.at += 1;
        if self.eat(close) {
            return Ok(());
        }
        loop {
            item(self)?;
            if self.eat(close) {
                return Ok(());
            }
            if !self.eat(b',') {
                return Err(self.syntax());
            }
        }
    }

    fn object(&mut self, depth: usize) -> Result<(), JsonError> {
        let first = self.nodes.len();
        // One bit for each key's rough hash: most objects need no comparison of keys at all.
        let (mut seen, mut suspect) = (0u128, false);
        self.list(b'}', |reader| {
            if reader.peek() != Some(b'"') {
                return Err(reader.syntax());
            }
            reader.value(depth)?;
            let key = reader.nodes.last().copied().unwrap_or_default().string(reader.text);
            let bit = 1 << (key.bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into())) % 128);
            suspect |= seen & bit != 0;
            seen |= bit;
            if !reader.eat(b':') {
                return Err(reader.syntax());
            }
            reader.value(depth)
        })?;
        if suspect && self.repeats_a_key(first) { Err(JsonError::DuplicateKey(self.at)) } else { Ok(()) }
    }

    fn repeats_a_key(&self, mut index: usize) -> bool {
        let mut keys = Vec::new();
        while let Some([key, value]) = self.nodes.get(index..index + 2) {
            keys.push(key.string(self.text));
            index = value.next() as usize;
        }
        keys.sort_unstable();
        keys.windows(2).any(|pair| pair.first() == pair.last())
    }

    fn string(&mut self) -> Result<u32, JsonError> {
        let (mut flag, mut next_leap) = (0, self.at + BLOCK);
        self.at += 1;
        loop {
            self.at += plain_run(self.rest());
            self.at += match self.rest() {
                [b'"', ..] => {
                    self.at += 1;
                    return Ok(flag);
                }
                [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
                [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].into_iter().all(u8::is_ascii_hexdigit) => 6,
                _ => return Err(self.syntax()),
            };
            flag = ESCAPED;
            if self.at > next_leap {
                self.at += simple_blocks(self.rest());
                next_leap = self.at + BLOCK;
            }
        }
    }

    fn literal(&mut self, word: &[u8]) -> Result<(), JsonError> {
        if !self.rest().starts_with(word) {
            return Err(self.syntax());
        }
        self.at += word.len();
        Ok(())
    }

    fn number(&mut self) -> Result<(), JsonError> {
        self.at += usize::from(self.byte() == Some(b'-'));
        if self.byte() == Some(b'0') {
            self.at += 1;
        } else {
            self.digits()?;
        }
        if self.byte() == Some(b'.') {
            self.at += 1;
            self.digits()?;
        }
        if matches!(self.byte(), Some(b'e' | b'E')) {
            self.at += 1;
            self.at += usize::from(matches!(self.byte(), Some(b'+' | b'-')));
            self.digits()?;
        }
        Ok(())
    }

    fn digits(&mut self) -> Result<(), JsonError> {
        let count = self.rest().iter().take_while(|byte| byte.is_ascii_digit()).count();
        self.at += count;
        if count == 0 { Err(self.syntax()) } else { Ok(()) }
    }
}

/// How much of a string's inside is whole blocks of plain text and the commonest escapes. A block has no
/// branch, so the compiler vectorises it. `\\` ends the run, so every backslash in it starts an escape.
fn simple_blocks(bytes: &[u8]) -> usize {
    let Some((_, following)) = bytes.split_first().filter(|(first, _)| **first != b'"') else { return 0 };
    let is_odd = |byte: u8, next: u8| {
        let is_common = (next == b'"') | (next == b'n') | (next == b't') | (next == b'r') | (next == b'/');
        (byte < 0x20) | ((byte == b'\\') & !is_common) | ((byte != b'\\') & (next == b'"'))
    };
    let is_simple = |(block, next): &(&[u8; BLOCK], &[u8; BLOCK])| {
        block.iter().zip(*next).fold(0, |odd, (byte, next)| odd | u8::from(is_odd(*byte, *next))) == 0
    };
    let run = BLOCK * bytes.as_chunks().0.iter().zip(following.as_chunks().0).take_while(is_simple).count();
    run + usize::from(bytes.split_at(run).0.ends_with(b"\\"))
}

/// How many bytes come before the first quote, backslash or control character. It reads a word at
/// a time, because escapes are too close together in real results for `memchr` to pay.
#[inline]
pub(super) fn plain_run(bytes: &[u8]) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    let (words, tail) = bytes.as_chunks::<8>();
    for (index, word) in words.iter().enumerate() {
        let word = u64::from_le_bytes(*word);
        let found = below(word, 0x20) | below(word ^ (ONES * 0x22), 1) | below(word ^ (ONES * 0x5c), 1);
        if found != 0 {
            return index * 8 + found.trailing_zeros() as usize / 8;
        }
    }
    words.len() * 8 + tail.iter().take_while(|byte| !matches!(byte, 0..0x20 | b'"' | b'\\')).count()
}
