//! A `Box<dyn FnOnce() + Send>` that does not allocate for small closures.
//!
//! Freeing on one thread what another allocated costs more than the rest of an `execute`.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::{self, MaybeUninit};

use super::Source;

/// 32 bytes.
type Storage = MaybeUninit<[u64; 4]>;

/// Invariant: `storage` holds a valid `F`, for the `F` that `vtable` was made for,
/// until it has been called.
pub(crate) struct Closure {
    storage: Storage,
    vtable: &'static VTable,
    /// `Send` but not `Sync`, like the closure inside.
    _closure: PhantomData<Box<dyn FnOnce() + Send>>,
}

struct VTable {
    consume: unsafe fn(*mut Storage, Fate),
    source: Source,
}

/// That of a closure that has been called.
const SPENT: VTable = VTable {
    consume: |_, _| (),
    source: Source::of::<()>(),
};

enum Fate {
    Call,
    Drop,
}

impl Closure {
    pub(super) fn new<F: FnOnce() + Send + 'static>(f: F) -> Self {
        if const { fits::<F>() } {
            Self::inline(f)
        } else {
            Self::inline(Box::new(f))
        }
    }

    fn inline<F: FnOnce() + Send + 'static>(f: F) -> Self {
        assert!(fits::<F>());
        let mut storage = Storage::uninit();
        // SAFETY: `F` is no larger than the storage, as just asserted, and the write asks for no
        // alignment.
        unsafe { storage.as_mut_ptr().cast::<F>().write_unaligned(f) };
        Self {
            storage,
            vtable: &const {
                VTable {
                    consume: consume::<F>,
                    source: Source::of::<F>(),
                }
            },
            _closure: PhantomData,
        }
    }

    pub(crate) fn source(&self) -> Source {
        self.vtable.source
    }

    /// Calls it where it lies, and leaves a closure that does nothing.
    #[inline]
    pub(super) fn call(&mut self) {
        let consume = mem::replace(&mut self.vtable, &SPENT).consume;
        // SAFETY: the invariant held for `consume`, and what replaces it never touches the storage,
        // so the closure is not consumed again even if the call unwinds.
        unsafe { consume(&raw mut self.storage, Fate::Call) }
    }
}

impl Drop for Closure {
    fn drop(&mut self) {
        // SAFETY: the invariant holds, and nothing uses the storage after `drop`.
        unsafe { (self.vtable.consume)(&raw mut self.storage, Fate::Drop) }
    }
}

/// Alignment does not matter: a closure is only ever copied in and out, never used in place.
const fn fits<F>() -> bool {
    size_of::<F>() <= size_of::<Storage>()
}

/// # Safety
///
/// `storage` must hold a valid `F`, which this moves out.
unsafe fn consume<F: FnOnce()>(storage: *mut Storage, fate: Fate) {
    // SAFETY: the caller's promise; the read asks for no alignment.
    let f = unsafe { storage.cast::<F>().read_unaligned() };
    match fate {
        Fate::Call => f(),
        Fate::Drop => drop(f),
    }
}
