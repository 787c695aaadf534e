//! The protocol between the runtime and a generated kernel, which tiles and sweeps share.
//!
//! A kernel is a safe function that hands its arithmetic to an inner loop through a [`Call`]. It is
//! first called without arguments, to learn its signature `S`, and then once for each block of
//! arguments `A`. Since it is safe code, it is not trusted to do the same thing each time.

/// One call of a kernel.
pub struct Call<'a, S: 'static, A> {
    /// `None` while the kernel only reports its signature, and once a loop has taken them.
    args: Option<&'a A>,
    signature: Option<&'static S>,
    cost: u32,
    is_finished: bool,
}

impl<'a, S: PartialEq, A> Call<'a, S, A> {
    /// The arguments, if there is a loop to run. They were made for this very signature.
    #[inline(never)]
    pub(super) fn begin(&mut self, signature: &'static S, cost: u32) -> Option<&'a A> {
        let known = *self.signature.get_or_insert(signature);
        assert!(std::ptr::eq(known, signature) || known == signature, "a kernel never changes");
        self.cost = cost;
        self.args.take()
    }

    /// Records that the loop ran to its end. A kernel that catches a panic from its own arithmetic
    /// never gets here, so its unfilled output is not accepted.
    #[inline(always)]
    pub(super) fn finish(&mut self) {
        self.is_finished = true;
    }
}

/// A kernel together with the signature that it has reported.
pub(super) struct KnownKernel<S: 'static, A> {
    function: fn(&mut Call<'_, S, A>),
    pub signature: &'static S,
    /// Roughly, the vector instructions for each element.
    pub cost: usize,
}

impl<S, A> KnownKernel<S, A> {
    #[inline]
    pub fn new(function: fn(&mut Call<'_, S, A>)) -> Self {
        let mut call = Call { args: None, signature: None, cost: 0, is_finished: false };
        function(&mut call);
        let signature = call.signature.expect("a kernel runs a loop");
        Self { function, signature, cost: call.cost as usize }
    }

    /// Fills the outputs of `args`, or panics.
    ///
    /// # Safety
    /// `args` must meet the conditions that its type lists, for this kernel's signature.
    #[inline]
    pub unsafe fn run(&self, args: &A) {
        let signature = Some(self.signature);
        let mut call = Call { args: Some(args), signature, cost: 0, is_finished: false };
        (self.function)(&mut call);
        assert!(call.is_finished, "a kernel finishes its loop");
    }
}
