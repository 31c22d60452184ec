//! What a request's path gives: its readings, its route, and the attributes that are its segments.

use std::borrow::Cow;

use smallvec::SmallVec;

use super::{Attributes, Origin};
use crate::limiter::slots::Slot;
use crate::policy::{PathPattern, Reading, Subject, names, other_forms, sent_path};

/// The `route` of every path that no pattern matches.
const OTHER_ROUTE: &str = "(other)";
/// A path parameter that depends on whether the app resolves dot segments.
const AMBIGUOUS: &str = "(ambiguous)";

impl<'a> Attributes<'a> {
    #[inline]
    pub(super) fn read_path(&mut self, path: Slot) {
        self.sent_path = match &self.values[path.0].text {
            None => return,
            Some(Cow::Borrowed(plain)) => Some((plain, Vec::new())),
            Some(Cow::Owned(normal)) => {
                self.request.value(names::PATH).map(sent_path).map(|sent| (sent, other_forms(sent, normal)))
            }
        };
        if let Some(route) = self.slots.route.filter(|route| self.value(route).is_none()) {
            self.find_route(route);
        }
        for (slot, pattern, segment) in &self.slots.in_path {
            if self.value(slot).is_none() {
                self.find_segment(*slot, pattern, segment);
            }
        }
    }

    fn find_route(&mut self, slot: Slot) {
        let Some(readings) = self.paths() else { return };
        let route = |reading| self.policy.routes.iter().find(|route| route.matches(reading)).map(PathPattern::as_str);
        let routes: SmallVec<[_; 2]> = readings.iter().map(route).collect();
        let first = routes.iter().copied().flatten().next();
        let others = routes.into_iter().filter(|route| *route != first);
        self.other_values.extend(others.map(|route| (slot, Some(route.unwrap_or(OTHER_ROUTE).into()))));
        self.set(slot, Some(first.unwrap_or(OTHER_ROUTE).into()), Origin::Request);
    }

    fn find_segment(&mut self, slot: Slot, pattern: &PathPattern, segment: &str) {
        let Some(readings) = self.paths() else { return };
        let forms = readings.iter().filter(|reading| matches!(reading, Reading::Normal(_)));
        let read = |form| Some(self.slots.all[slot.0].form.of(pattern.parameter(segment, form)?).into_owned());
        let values: SmallVec<[_; 1]> = forms.map(read).collect();
        let Some(first) = values.iter().flatten().next() else { return };
        let value = if pattern.is_ambiguous(segment, readings) { AMBIGUOUS.to_owned() } else { first.clone() };
        let others = values.into_iter().filter(|other| other.as_ref() != Some(&value));
        self.other_values.extend(others.map(|other| (slot, other)));
        self.set(slot, Some(value.into()), Origin::Request);
    }
}
