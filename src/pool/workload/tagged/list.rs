//! Doubly linked lists of indices, from which any index is removed in constant time.

/// The ends of one list.
#[derive(Clone, Copy, Default)]
pub(super) struct List(Option<(usize, usize)>);

impl List {
    pub(super) fn first(self) -> Option<usize> {
        self.0.map(|(first, _)| first)
    }
}

/// The neighbours of each index, for lists that have no index in common. A link that points beyond
/// an end of its list is never followed.
#[derive(Default)]
pub(super) struct Links(Vec<(usize, usize)>);

impl Links {
    pub(super) fn push_back(&mut self, list: &mut List, index: usize) {
        let (first, last) = list.0.unwrap_or((index, index));
        self.link(index, (last, index));
        self.0[last].1 = index;
        list.0 = Some((first, index));
    }

    pub(super) fn push_front(&mut self, list: &mut List, index: usize) {
        let (first, last) = list.0.unwrap_or((index, index));
        self.link(index, (index, first));
        self.0[first].0 = index;
        list.0 = Some((index, last));
    }

    /// `index` must be in `list`.
    pub(super) fn remove(&mut self, list: &mut List, index: usize) {
        let (before, after) = self.0[index];
        let (first, last) = list.0.expect("the index is in it");
        list.0 = match (index == first, index == last) {
            (true, true) => None,
            (true, false) => Some((after, last)),
            (false, true) => Some((first, before)),
            (false, false) => {
                (self.0[before].1, self.0[after].0) = (after, before);
                return;
            }
        };
    }

    fn link(&mut self, index: usize, neighbours: (usize, usize)) {
        if self.0.len() <= index {
            self.0.resize(index + 1, (0, 0));
        }
        self.0[index] = neighbours;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_index_can_leave_and_the_rest_keep_their_order() {
        for gone in 0..4 {
            let (mut links, mut list) = (Links::default(), List::default());
            (0..4).for_each(|index| links.push_back(&mut list, index));
            links.remove(&mut list, gone);
            links.push_back(&mut list, gone);
            let pop = || list.first().inspect(|&it| links.remove(&mut list, it));
            let expected = (0..4).filter(|&index| index != gone).chain([gone]);
            assert!(std::iter::from_fn(pop).eq(expected));
        }
    }
}
