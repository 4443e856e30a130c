//! What kinds of character a text has, counted in one pass and by table, since every byte of a trusted result comes here.

pub const ALPHANUMERIC: u8 = 1;
/// From 0 to 9.
pub const DIGIT: u8 = 2;
/// It can be part of an identifier, a host or an address.
pub const IN_TOKEN: u8 = 4;
pub const COLON: u8 = 8;
pub const DOT: u8 = 16;
pub const SPACE: u8 = 32;
pub const AT: u8 = 64;

#[expect(clippy::indexing_slicing, reason = "it is worked out by the compiler")]
static ASCII: [u8; 128] = {
    let (mut kinds, mut byte) = ([0; 128], 0_u8);
    while byte < 128 {
        kinds[byte as usize] = match byte {
            b'0'..=b'9' => ALPHANUMERIC | IN_TOKEN | DIGIT,
            b'a'..=b'z' | b'A'..=b'Z' => ALPHANUMERIC | IN_TOKEN,
            b'-' | b'_' | b'+' => IN_TOKEN,
            b'.' => IN_TOKEN | DOT,
            b'@' => IN_TOKEN | AT,
            b':' => COLON,
            b' ' => SPACE,
            _ => 0,
        };
        byte += 1;
    }
    kinds
};

#[inline]
fn kinds(c: char) -> u8 {
    ASCII.get(c as usize).copied().unwrap_or_else(|| u8::from(c.is_alphanumeric()) * (ALPHANUMERIC | IN_TOKEN))
}

#[inline]
pub fn is(c: char, kind: u8) -> bool {
    kinds(c) & kind != 0
}

#[derive(Default)]
pub struct Makeup {
    /// Letters and digits.
    pub chars: usize,
    pub digits: usize,
    pub words: usize,
    kinds: u8,
}

impl Makeup {
    pub fn of(text: &str) -> Self {
        let (mut all, mut last) = (Self::default(), 0);
        for kinds in text.chars().map(kinds) {
            all.chars += usize::from(kinds & ALPHANUMERIC);
            all.words += usize::from(kinds & !last & ALPHANUMERIC);
            all.digits += usize::from(kinds & DIGIT != 0);
            (all.kinds, last) = (all.kinds | kinds, kinds);
        }
        all
    }

    pub fn has(&self, kind: u8) -> bool {
        self.kinds & kind != 0
    }
}
