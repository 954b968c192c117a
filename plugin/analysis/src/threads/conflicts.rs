//! Pairs the accesses of a walk's threads.

use super::describe::Walked;
use super::hazard::{Hazard, Role};
use super::log::{Access, Act, Log, Names, Time};
use super::order::{Order, Relation, Weak, is_settled};
use super::value::{Kind, Value, digest};
use rustc_hash::FxHashSet;

/// Calls `visit` for accesses of two threads that touch the same bytes, of which one changes them.
pub fn for_each_pair<'l>(log: &'l Log, names: &Names, mut visit: impl FnMut(&'l Access, &'l Access)) {
    let mut signals: Vec<_> = log.releases.iter().chain(&log.acquires).map(|it| (it.thread, it.time)).collect();
    signals.sort_unstable();
    let era = |access: &Access| signals.partition_point(|&signal| signal < (access.at.thread, access.at.time));
    let has_contexts = log.threads.values().iter().any(|thread| thread.role != Role::Thread);
    // Of accesses that nothing tells apart, the first stands for all.
    let mut seen = FxHashSet::default();
    let is_first = |access: &&Access| {
        let locks = access.at.held.iter().fold(0, |sum, held| digest((sum, held.lock, held.mode)));
        let spans = &log.threads[access.at.thread].maybe_masked;
        let is_masked = spans.iter().any(|span| span.contains(&access.at.time));
        // Whether a read polls depends on where it is.
        let site = (access.act == Act::Read && !access.volatile && has_contexts).then_some(access.at.site);
        let when = (is_masked, site, access.at.thread, era(access), &access.at.live, &access.at.chosen, locks);
        seen.insert(digest((
            access.place,
            access.bytes,
            access.act,
            access.volatile,
            access.changes,
            access.updates,
            access.repeats,
            when,
        )))
    };
    let mut accesses: Vec<_> = log.accesses.iter().filter(is_first).collect();
    let ends_object = |access: &Access| matches!(access.act, Act::Free | Act::Expire);
    let object = |access: &Access| names.atoms.array_of(access.place).atom;
    accesses.sort_by_key(|access| (object(access), !ends_object(access), access.place));
    for group in accesses.chunk_by(|a, b| object(a) == object(b)) {
        for (position, &a) in group.iter().enumerate() {
            let touches = |b: &&&Access| {
                ends_object(a)
                    || b.place.atom == a.place.atom && b.place.offset < a.place.offset.saturating_add(a.bytes)
            };
            for &b in group[position + 1..].iter().take_while(touches) {
                let changes = |access: &Access| access.changes || !matches!(access.act, Act::Read | Act::Synchronise);
                if a.at.thread != b.at.thread && (changes(a) || changes(b)) && !ends_object(b) {
                    visit(a, b);
                }
            }
        }
    }
}

/// The places whose contents a thread cannot take from its own copy of memory.
pub fn contended(log: &Log, names: &Names) -> Vec<Value> {
    let (order, mut places) = (Order::new(log, names), Vec::new());
    for_each_pair(log, names, |a, b| {
        let is_unseen = |writer: &Access, reader: &Access| {
            // Tasks and handlers start from what the root has set up.
            let is_set_up =
                writer.at.thread.0 == 0 && !writer.repeats && log.threads[reader.at.thread].role != Role::Thread;
            (writer.act == Act::Write || writer.changes)
                && !is_set_up
                && (order.overlap(&writer.at, &reader.at)
                    || writer.repeats
                    || !order.descends(reader.at.thread, writer.at.thread))
        };
        if !matches!(a.act, Act::Free | Act::Expire) && (is_unseen(a, b) || is_unseen(b, a)) {
            places.extend([a.place, b.place].into_iter().filter(|place| !names.contended.contains(place)));
        }
    });
    places
}

pub fn hazards(walked: Walked, order: &Order) -> Vec<Hazard> {
    let Walked { log, names, .. } = walked;
    let mut pairs = Vec::new();
    for_each_pair(log, names, |a, b| {
        let is_race = || {
            let is_flag = a.volatile && b.volatile && a.act != b.act;
            [a, b].iter().all(|it| log.threads[it.at.thread].role == Role::Thread)
                && a.act != Act::Synchronise
                && b.act != Act::Synchronise
                && !is_flag
                && !order.excludes(&a.at.held, &b.at.held)
        };
        let is_fault = match a.act {
            Act::Free | Act::Expire => order.descends(b.at.thread, a.at.thread),
            _ => is_race(),
        };
        if is_fault && order.overlap(&a.at, &b.at) && is_settled(names, a.place) {
            pairs.push(if blame(b) < blame(a) { (b, a) } else { (a, b) });
        }
    });
    pairs.sort_by_key(|&(here, other)| (blame(here), blame(other)));
    let (mut hazards, mut told) = (Vec::new(), FxHashSet::default());
    for (here, other) in pairs {
        let is_race = matches!(here.act, Act::Read | Act::Write);
        let subject = (is_race, here.place.atom, if is_race { here.place.offset.max(other.place.offset) } else { 0 });
        if told.contains(&subject) {
            continue;
        }
        hazards.push(match order.relate(&here.at, &other.at) {
            Relation::Weak(weak) if is_race => weak_flag(walked, weak, here, other),
            Relation::Together => together(walked, here, other),
            _ => continue,
        });
        told.insert(subject);
    }
    hazards
}

/// A finding stands at the access that ranks lowest: the end of an object, or an access without a lock.
fn blame(access: &Access) -> (bool, bool, Act, bool, Time) {
    let is_use = !matches!(access.act, Act::Free | Act::Expire);
    let is_locked = access.at.held.iter().any(|held| held.mode != super::state::Mode::Shared);
    (is_use, is_locked, access.act, access.at.thread.0 == 0, access.at.time)
}

fn together(walked: Walked, here: &Access, other: &Access) -> Hazard {
    let user = walked.party(other);
    match (here.act, walked.log.threads[other.at.thread].origin) {
        (Act::Expire, Some((_, start, _))) => {
            let object = walked.variable(here.place).map_or_else(|| walked.name(here.place), |variable| variable.0);
            Hazard::Outlived { object, start: walked.spot(start), ends: walked.place(here.at.site), user }
        }
        (Act::Free, _) => {
            Hazard::FreedEarly { object: walked.name(other.place), freed: walked.spot(here.at.site), user }
        }
        _ => Hazard::Race {
            object: walked.name(here.place.max(other.place)),
            is_global: matches!(walked.names.atoms.kind(here.place), Kind::Entity(_)),
            here: walked.party(here),
            other: user,
            shown: true,
        },
    }
}

fn weak_flag(walked: Walked, Weak { release, acquire }: Weak, here: &Access, other: &Access) -> Hazard {
    let (weak, partner) = if release.weak { (release, acquire) } else { (acquire, release) };
    Hazard::WeakFlag {
        flag: walked.name(release.channel),
        object: walked.name(here.place),
        is_store: release.weak,
        weak: walked.spot(weak.site),
        partner: walked.place(partner.site),
        sides: [walked.party(here), walked.party(other)],
    }
}
