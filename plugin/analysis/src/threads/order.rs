//! Which moments of different threads can coincide.

use super::log::{Log, Moment, Names, Signal, Time};
use super::state::{Held, Mode};
use super::value::{Kind, ThreadId, Value};
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use std::rc::Rc;

/// For each thread, from when on it follows some moment, and a weak hand-off if the way there needs one.
type Followers = Vec<(Time, Option<Weak>)>;

/// A hand-off of which one end, or both, orders no other memory.
#[derive(Clone, Copy)]
pub struct Weak {
    pub release: Signal,
    pub acquire: Signal,
}

pub enum Relation {
    Apart,
    /// Only this stands between the two.
    Weak(Weak),
    Together,
}

pub struct Order<'l, 'a> {
    log: &'l Log,
    names: &'l Names<'a>,
    /// The first acquire of each channel by each thread, the strong apart from the weak.
    acquires: Vec<Signal>,
    /// The last release likewise.
    releases: Vec<Signal>,

    followers: RefCell<FxHashMap<(ThreadId, Time, bool), Rc<Followers>>>,
}

fn one_each(signals: impl Iterator<Item = Signal>, rank: impl Fn(Time) -> Time) -> Vec<Signal> {
    let mut signals: Vec<_> = signals.collect();
    signals.sort_by_key(|signal| (signal.thread, signal.channel, signal.weak, rank(signal.time)));
    signals.dedup_by_key(|signal| (signal.thread, signal.channel, signal.weak));
    signals
}

impl<'l, 'a> Order<'l, 'a> {
    pub fn new(log: &'l Log, names: &'l Names<'a>) -> Self {
        // A fence gives its order to the thread's relaxed accesses, and all channels that are not known are one.
        let plain = |signal: &Signal| {
            let channel = signal.channel;
            let channel = if channel == Value::ZERO || is_settled(names, channel) { channel } else { Value::int(1) };
            Signal { channel, weak: signal.weak && !log.threads[signal.thread].fenced, ..*signal }
        };
        let acquires = one_each(log.acquires.iter().map(plain), |time| time);
        let releases = one_each(log.releases.iter().map(plain), |time| !time);

        Self { log, names, acquires, releases, followers: RefCell::default() }
    }

    fn lineage(&self, thread: ThreadId) -> impl Iterator<Item = ThreadId> {
        std::iter::successors(Some(thread), |&thread| Some(self.log.threads[thread].origin?.0))
    }

    pub fn descends(&self, thread: ThreadId, from: ThreadId) -> bool {
        self.lineage(thread).any(|it| it == from)
    }

    /// By starts and joins alone.
    pub fn overlap(&self, a: &Moment, b: &Moment) -> bool {
        let sees = |a: &Moment, b: &Moment| self.lineage(b.thread).any(|thread| a.live.contains(&thread));
        a.thread != b.thread && (sees(a, b) || sees(b, a))
    }

    /// Both hold what may be one lock, and not only for reading.
    pub fn excludes(&self, a: &[Held], b: &[Held]) -> bool {
        let clash = |a: &Held, b: &Held| {
            (a.mode, b.mode) != (Mode::Shared, Mode::Shared) && self.names.atoms.may_alias(a.lock, b.lock)
        };
        a.iter().any(|a| b.iter().any(|b| clash(a, b)))
    }

    fn connects(&self, a: Value, b: Value) -> bool {
        a == b || a != Value::ZERO && b != Value::ZERO && self.names.atoms.may_alias(a, b)
    }

    /// How two moments that overlap are ordered by hand-offs.
    pub fn relate(&self, a: &Moment, b: &Moment) -> Relation {
        let is_exclusive = a.chosen.iter().any(|&own| b.chosen.iter().any(|&other| self.connects(own, other)));
        if is_exclusive { Relation::Apart } else { self.relate_by_signals(a, b) }
    }

    /// Whether one thread releases a channel that counts, and that another acquires.
    pub fn signals(&self, from: ThreadId, to: ThreadId, counts: impl Fn(Value) -> bool) -> bool {
        let mut releases = self.releases.iter().filter(|it| it.thread == from && counts(it.channel));
        releases
            .any(|release| self.acquires.iter().any(|it| it.thread == to && self.connects(it.channel, release.channel)))
    }

    pub fn relate_by_signals(&self, a: &Moment, b: &Moment) -> Relation {
        let way = |weak| {
            [(a, b), (b, a)].into_iter().find_map(|(first, then)| {
                let (since, through) = self.followers(first, weak)[then.thread.0 as usize];
                (since <= then.time).then_some(through)
            })
        };
        if way(false).is_some() {
            return Relation::Apart;
        }
        way(true).flatten().map_or(Relation::Together, Relation::Weak)
    }

    fn followers(&self, of: &Moment, allow_weak: bool) -> Rc<Followers> {
        let mut known = self.followers.borrow_mut();
        known.entry((of.thread, of.time, allow_weak)).or_insert_with(|| Rc::new(self.follow(of, allow_weak))).clone()
    }

    fn follow(&self, of: &Moment, allow_weak: bool) -> Followers {
        let mut reached: Followers = vec![(Time::MAX, None); self.log.threads.len()];
        let mut pending = vec![(of.thread, of.time, None)];
        while let Some((thread, time, through)) = pending.pop() {
            if time >= reached[thread.0 as usize].0 || thread == of.thread && time < of.time {
                continue;
            }
            reached[thread.0 as usize] = (time, through);
            for &release in self.releases.iter().filter(|it| it.thread == thread && it.time >= time) {
                for &acquire in self.acquires.iter().filter(|it| self.connects(it.channel, release.channel)) {
                    let weak = (release.weak || acquire.weak).then_some(Weak { release, acquire });
                    if acquire.thread != thread && (allow_weak || weak.is_none()) {
                        pending.push((acquire.thread, acquire.time, through.or(weak)));
                    }
                }
            }
            for (id, other) in self.log.threads.iter() {
                // Times are those of first iterations, so the moment's own starts and joins are left to `overlap`.
                let is_parent = thread == of.thread && self.descends(thread, id);
                let joined = other.joins.iter().filter(|join| join.0 == thread && !is_parent).map(|join| join.1);
                let started = other.origin.filter(|it| it.0 == thread && it.2 >= time && thread != of.thread);
                let first = started.map(|_| 0).or(joined.min());
                pending.extend(first.map(|time| (id, time, through)));
            }
        }
        reached
    }
}

/// Whether a pointer means the same object in every thread.
pub fn is_settled(names: &Names, pointer: Value) -> bool {
    match names.atoms.kind(pointer) {
        Kind::Content(place, _) => !names.contended.contains(&place) && is_settled(names, place),
        Kind::Parameter(_) | Kind::Result(_) => true,
        _ => names.atoms.is_object(pointer),
    }
}
