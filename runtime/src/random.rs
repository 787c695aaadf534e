//! A generator of random numbers that can be saved.

use crate::engine::philox_4x32;
use rand::rand_core::utils::fill_bytes_via_next_word;
use rand::{SeedableRng, TryRng};
use std::convert::Infallible;

crate::graph! {
    /// A [`rand::Rng`] whose whole state is two numbers, so it is saved and loaded like a model.
    ///
    /// It is Philox4x32-10, which is not for cryptography. A seed gives the same numbers on every
    /// machine and in every version.
    ///
    /// ```
    /// use shapewise::rand::{RngExt, SeedableRng};
    /// use shapewise::random::Philox;
    ///
    /// let mut rng = Philox::seed_from_u64(7);
    /// let _: f32 = rng.random();
    /// let mut resumed = Philox { seed: 7, drawn: rng.drawn };
    /// assert_eq!(resumed.random::<u64>(), rng.random::<u64>());
    /// ```
    #[derive(PartialEq, Eq)]
    pub struct Philox {
        /// Which sequence it gives.
        pub seed: u64,
        /// How many numbers of that sequence it has given.
        pub drawn: u64,
    }
}

impl TryRng for Philox {
    type Error = Infallible;

    fn try_next_u32(&mut self) -> Result<u32, Infallible> {
        self.try_next_u64().map(|word| word as u32)
    }

    fn try_next_u64(&mut self) -> Result<u64, Infallible> {
        let [[low], [high], ..] =
            philox_4x32(self.seed, [self.drawn as u32], [(self.drawn >> 32) as u32, 0, 0]);
        self.drawn = self.drawn.wrapping_add(1);
        Ok(u64::from(high) << 32 | u64::from(low))
    }

    fn try_fill_bytes(&mut self, bytes: &mut [u8]) -> Result<(), Infallible> {
        fill_bytes_via_next_word(bytes, || self.try_next_u64())
    }
}

impl SeedableRng for Philox {
    type Seed = [u8; 8];

    fn from_seed(seed: [u8; 8]) -> Self {
        Self::seed_from_u64(u64::from_le_bytes(seed))
    }

    fn seed_from_u64(seed: u64) -> Self {
        Self { seed, drawn: 0 }
    }
}
