//! A worker's own hold on the routes in force. Each request keeps its routes alive, and to count
//! that in their `Arc` would have all workers write to one cache line.

use super::Routes;
use std::cell::RefCell;
use std::ops::Deref;
use std::rc::Rc;
use std::sync::Arc;

/// By the position of the site.
#[derive(Default)]
pub struct Held(RefCell<Vec<Option<Rc<Hold>>>>);

pub struct Hold(Arc<Routes>);

impl Held {
    /// `routes` are those of `site`, as they have been since the last [`Self::clear`].
    pub fn hold(&self, site: usize, routes: &Arc<Routes>) -> Rc<Hold> {
        let held = &mut *self.0.borrow_mut();
        if held.len() <= site {
            held.resize(site + 1, None);
        }
        let new = || Rc::new(Hold(routes.clone()));
        held[site].get_or_insert_with(new).clone()
    }

    pub fn clear(&self) {
        self.0.take();
    }
}

impl Deref for Hold {
    type Target = Routes;

    fn deref(&self) -> &Routes {
        &self.0
    }
}
