//! Places and locks as they can be told apart in any function: by global, or by type and field.

use super::log::{Names, Shape};
use super::value::{Kind, Value};
use crate::program::EntityId;
use coretrace_ir::TypeKind;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Class<'a> {
    Global(EntityId, i64),
    /// What a function returns for some constants, by a digest of them.
    Named(EntityId, u64),
    /// The type's name and size, and the offset.
    Field(&'a str, i64, i64),
}

impl<'a> Class<'a> {
    /// The field at an offset of the object in which the shape lies.
    pub fn field(shape: &Shape<'a>, offset: i64) -> Self {
        Self::Field(shape.name(), shape.size(), offset - shape.start)
    }

    /// The type that it is a field of. All else is `None`.
    pub fn owner(self) -> Option<(&'a str, i64)> {
        if let Self::Field(name, size, _) = self { Some((name, size)) } else { None }
    }
}

impl<'a> Names<'a> {
    /// By the smallest type first. A struct of one field is only another name for that field.
    fn classes(&self, place: Value) -> Vec<Class<'a>> {
        let has_parts = |shape: &Shape| matches!(&shape.module.types[shape.ty].kind, TypeKind::Struct { fields, .. } if fields.len() > 1);
        let shapes = self.shapes.get(&place.atom).into_iter().flatten();
        let mut around: Vec<_> =
            shapes.filter(|shape| shape.holds(place.offset) && !shape.is_anonymous() && has_parts(shape)).collect();
        around.sort_by_key(|shape| shape.size());
        let mut classes: Vec<_> = around.iter().map(|shape| Class::field(shape, place.offset)).collect();
        match self.atoms.kind(place) {
            Kind::Entity(global) => classes.push(Class::Global(global, place.offset)),
            Kind::Named(function, arguments) if classes.is_empty() => classes.push(Class::Named(function, arguments)),
            _ => {}
        }
        classes
    }

    /// Nothing is known to lie beside it.
    pub fn is_mere_lock(&self, lock: Value) -> bool {
        self.classes(lock).iter().all(|class| class.owner().is_none())
    }

    /// The place that points to the object in which a place lies.
    pub fn holder(&self, place: Value) -> Option<Value> {
        if let Kind::Content(holder, _) = self.atoms.kind(place) {
            Some(holder)
        } else {
            self.homes.get(&place.atom).copied()
        }
    }

    /// A lock that is an object of its own also goes by the place that points to it. The last class says most.
    pub fn lock_classes(&self, lock: Value) -> Vec<Class<'a>> {
        let holder = self.holder(lock).filter(|_| lock.offset == 0);
        [holder.map(|holder| self.classes(holder)).unwrap_or_default(), self.classes(lock)].concat()
    }

    /// Two locks of one class are told apart by the fields that lead to them, if those lie in one object.
    pub fn distinct_classes(&self, mut locks: [Value; 2]) -> Option<[Class<'a>; 2]> {
        let [first, second] = locks.map(|lock| self.lock_classes(lock).pop());
        if first? != second? {
            return Some([first?, second?]);
        }
        while locks[0].atom != locks[1].atom {
            locks = [self.holder(locks[0])?, self.holder(locks[1])?];
        }
        let [first, second] = locks.map(|place| self.classes(place).pop());
        Some([first?, second?])
    }
}
