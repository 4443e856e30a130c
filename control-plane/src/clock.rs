//! The registry's time, as this process knows it. The control plane reads no other time of day.
//!
//! [`Timeline`] decides it, and `store::clock` keeps it in Postgres and gives it to SQL as `now()`.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use parking_lot::Mutex;
use picket_domain::timeline::{Anchor, Fault, IN_STEP, Reading, Return, Timeline};
use picket_proto::time::{Millis, Seconds, Time};

/// Response headers of the REST API: the registry's time in milliseconds, and what is wrong with its clocks.
pub const TIME_HEADER: &str = "picket-time";
pub const FAULT_HEADER: &str = "picket-clock-fault";

/// The timeline, and the reading that it was brought up to.
static TIMELINE: Mutex<Option<(Timeline, Reading)>> = Mutex::new(None);
/// A sidecar's time, less this machine's uptime.
static SIDECAR_OFFSET: Mutex<Option<Millis>> = Mutex::new(None);
static HAS_GUESSED: AtomicBool = AtomicBool::new(false);

/// Time since the machine started. It cannot be set, and it runs on while the machine sleeps.
pub(crate) fn uptime() -> Millis {
    picket_platform::clock::uptime().map_or(0, |uptime| uptime.as_millis() as Millis)
}

/// Reads the timeline, with the time that has passed since it was brought up to date.
fn with_timeline<T>(read: impl FnOnce(&Timeline, &Reading, Millis) -> T) -> Option<T> {
    TIMELINE
        .lock()
        .as_ref()
        .map(|(timeline, reading)| read(timeline, reading, uptime() - reading.uptime))
}

/// This machine's own clock, which may be wrong.
pub fn wall() -> Time {
    Time::from_millis(jiff::Timestamp::now().as_millisecond())
}

/// The registry's time or, until that is known, this machine's.
pub fn now() -> Time {
    match with_timeline(|timeline, _, age| timeline.time() + age) {
        Some(time) => Time::from_millis(time),
        None => {
            HAS_GUESSED.store(true, Relaxed);
            wall()
        }
    }
}

/// Parses a flag that is a time, or how long ago.
pub fn time_or_ago(text: &str) -> Result<Time, String> {
    // `14:30` could be a time of day in any zone, as well as a length of time.
    match Seconds::of_any_length(text).filter(|_| !text.contains(':')) {
        Some(Seconds(ago)) => Ok(now().plus_seconds(-i64::from(ago))),
        None => text
            .parse()
            .map_err(|error| format!("{error}; or say how long ago, as 90m or 7d")),
    }
}

/// The latest that the time can be. While it is a guess, that is by the later of Postgres's clock and this machine's.
pub(crate) fn latest() -> Time {
    let other =
        with_timeline(|timeline, reading, age| timeline.is_guess().then_some(reading.postgres.max(reading.wall) + age));
    now().max(Time::from_millis(other.flatten().unwrap_or_default()))
}

/// Whether [`now`] has had to give this machine's time.
pub fn has_guessed() -> bool {
    HAS_GUESSED.load(Relaxed)
}

/// For the CLI: takes the registry's time from an answer.
pub fn learn(time: Millis) {
    let time = Time::from_millis(time).millis();
    set_timeline(
        Timeline::at(time),
        Reading {
            postgres: time,
            wall: time,
            uptime: uptime(),
            ..Reading::default()
        },
    );
}

/// A time that never jumps, for putting things in order. It falls behind by each shutdown.
pub(crate) fn steady() -> Millis {
    with_timeline(|timeline, _, age| timeline.steady + age).unwrap_or_default()
}

/// The time without the jumps that may yet prove false.
pub(crate) fn proven() -> Millis {
    with_timeline(|timeline, _, age| timeline.proven() + age).unwrap_or_default()
}

/// What deletion for age goes by: a time that uptime, Postgres's clock and this machine's have all reached. None while
/// one of them is wrong.
pub(crate) fn surely_past() -> Option<Millis> {
    let earliest = with_timeline(|timeline, reading, _| match timeline.fault(reading) {
        Some(_) => None,
        None => Some(timeline.proven().min(reading.postgres).min(reading.wall)),
    });
    earliest.flatten()
}

/// What is wrong with the clocks, if anything.
pub(crate) fn fault() -> Option<Fault> {
    with_timeline(|timeline, reading, _| timeline.fault(reading)).flatten()
}

pub(crate) fn has_just_jumped() -> bool {
    matches!(fault(), Some(Fault::Jumped(_)))
}

/// A recent jump that has proved false.
pub(crate) fn false_jump() -> Option<Return> {
    with_timeline(|timeline, _, _| timeline.returned).flatten()
}

/// Takes the time on a sidecar's new record as a third opinion. Returns whether one was needed, as it is while the
/// registry's time is a guess.
pub(crate) fn witness(time: Millis) -> bool {
    let time = Time::from_millis(time).millis();
    let is_guess = with_timeline(|timeline, _, _| timeline.is_guess()).unwrap_or_default();
    if is_guess {
        *SIDECAR_OFFSET.lock() = Some(time - uptime());
    }
    is_guess
}

/// Reads this machine's clocks, to go with a reading of Postgres's.
pub(crate) fn read(postgres: Millis) -> Reading {
    let boot = picket_platform::clock::boot_id();
    let wall = self::wall().millis();
    let uptime = uptime();
    Reading {
        postgres,
        wall,
        uptime,
        boot,
        sidecar: SIDECAR_OFFSET.lock().map(|offset| offset + uptime),
    }
}

/// The steady time and the uptime at the last reading.
pub(crate) fn anchor() -> Option<Anchor> {
    with_timeline(|timeline, reading, _| Anchor {
        steady: timeline.steady,
        uptime: reading.uptime,
    })
}

/// Whether this machine's clock has been set since the last reading.
pub(crate) fn has_been_set() -> bool {
    with_timeline(|_, reading, age| (wall().millis() - reading.wall - age).abs() > IN_STEP).unwrap_or(true)
}

pub(crate) fn set_timeline(timeline: Timeline, reading: Reading) {
    *TIMELINE.lock() = Some((timeline, reading));
}
