//! Computes SHA-256, as FIPS 180-4 defines it. The guest can use no library but `std`.

const BLOCK_BYTES: usize = 64;

pub struct Sha256 {
    state: [u32; 8],
    round_constants: [u32; 64],
    /// The bytes that do not yet fill a block.
    pending: Vec<u8>,
    length: u64,
}

/// Returns the first 32 bits of the fractions of some root of the first primes, from which all constants are made.
fn fractions_of_primes<const COUNT: usize>(root: fn(f64) -> f64) -> [u32; COUNT] {
    let mut primes = (2_u32..).filter(|number| (2..*number).all(|divisor| number % divisor != 0));
    std::array::from_fn(|_| {
        let prime = primes.next().expect("primes do not end");
        (root(prime.into()).fract() * 2_f64.powi(32)) as u32
    })
}

impl Sha256 {
    pub fn new() -> Self {
        Self {
            state: fractions_of_primes(f64::sqrt),
            round_constants: fractions_of_primes(f64::cbrt),
            pending: Vec::new(),
            length: 0,
        }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.length += bytes.len() as u64;
        let mut pending = std::mem::take(&mut self.pending);
        pending.extend_from_slice(bytes);
        let (blocks, rest) = pending.as_chunks::<BLOCK_BYTES>();
        for block in blocks {
            self.compress(block);
        }
        self.pending = rest.to_vec();
    }

    /// Returns the hash in hexadecimal.
    pub fn finish(mut self) -> String {
        let bits = self.length * 8;
        self.update(&[0x80]);
        while self.pending.len() != BLOCK_BYTES - 8 {
            self.update(&[0]);
        }
        self.update(&bits.to_be_bytes());
        self.state.map(|word| format!("{word:08x}")).concat()
    }

    /// Takes in one block. The letters are the standard's names for the working variables.
    fn compress(&mut self, block: &[u8; BLOCK_BYTES]) {
        let mut schedule = [0_u32; 64];
        for (word, bytes) in schedule.iter_mut().zip(block.as_chunks().0) {
            *word = u32::from_be_bytes(*bytes);
        }
        for round in 16..64 {
            let (early, late) = (schedule[round - 15], schedule[round - 2]);
            schedule[round] = schedule[round - 16]
                .wrapping_add(early.rotate_right(7) ^ early.rotate_right(18) ^ (early >> 3))
                .wrapping_add(schedule[round - 7])
                .wrapping_add(late.rotate_right(17) ^ late.rotate_right(19) ^ (late >> 10));
        }

        let mut working = self.state;
        for (word, constant) in schedule.into_iter().zip(self.round_constants) {
            let [a, b, c, d, e, f, g, h] = working;
            let first = h
                .wrapping_add(e.rotate_right(6) ^ e.rotate_right(11) ^ e.rotate_right(25))
                .wrapping_add((e & f) ^ (!e & g))
                .wrapping_add(constant)
                .wrapping_add(word);
            let second = (a.rotate_right(2) ^ a.rotate_right(13) ^ a.rotate_right(22))
                .wrapping_add((a & b) ^ (a & c) ^ (b & c));
            working = [first.wrapping_add(second), a, b, c, d.wrapping_add(first), e, f, g];
        }
        for (word, added) in self.state.iter_mut().zip(working) {
            *word = word.wrapping_add(added);
        }
    }
}
