//! The programs of the `loops` group.

shapewise::graph! {
    pub fn biquad<N>(x: f32[N], b: f32[3], a: f32[2]) -> f32[N] {
        let mut y = zeros_like(x);
        let (mut s1, mut s2) = (0.0, 0.0);
        for i in 0..N {
            y[i] = b[0] * x[i] + s1;
            s1 = b[1] * x[i] - a[0] * y[i] + s2;
            s2 = b[2] * x[i] - a[1] * y[i];
        }
        y
    }

    pub fn edit_distance<N, M>(a: u8[N], b: u8[M]) -> i32[] {
        let mut row = range(M + 1) as i32;
        for i in 0..N {
            let mut diagonal = row[0];
            row[0] = diagonal + 1;
            for j in 0..M {
                let replaced = diagonal + (a[i] != b[j]) as i32;
                diagonal = row[j + 1];
                row[j + 1] = minimum(replaced, minimum(diagonal, row[j]) + 1);
            }
        }
        row[M]
    }

    pub fn viterbi<T, V>(moves: f32[8, 8], emits: f32[V, 8], seen: i64[T]) -> i64[T] {
        let mut best = zeros([8]);
        let origins = stack([for symbol in seen {
            let paths = expand_dims(best, 1) + moves;
            best = max(paths, axis = 0) + emits[symbol];
            argmax(paths, 0)
        }]);
        let (mut path, mut state) = (zeros([T], i64), argmax(best, 0));
        for t in (0..T).rev() {
            path[t] = state;
            state = origins[t, state];
        }
        path
    }

    fn lorenz(state: f64[3]) -> f64[3] {
        let [x, y, z] = state;
        [10.0 * (y - x), x * (28.0 - z) - y, x * y - 8.0 / 3.0 * z]
    }

    pub fn ode_path<T>(mut s: f64[3], h: f64, _steps: dim<T>) -> f64[T, 3] {
        stack([for _ in 0..T {
            let k1 = lorenz(s);
            let k2 = lorenz(s + 0.5 * h * k1);
            let k3 = lorenz(s + 0.5 * h * k2);
            let k4 = lorenz(s + h * k3);
            s += h / 6.0 * (k1 + 2.0 * k2 + 2.0 * k3 + k4);
            s
        }])
    }

    pub fn bin_counts<N, B>(x: f32[N], _bins: dim<B>) -> i64[B] {
        let mut counts = zeros([B], i64);
        for value in x {
            if value >= 0.0 && value < 1.0 {
                counts[(value * B as f32) as i64] += 1;
            }
        }
        counts
    }

    /// A vehicle's position, heading and speed, from its range and bearing.
    pub fn extended_kalman<T>(mut x: f64[4], seen: f64[T, 2]) -> f64[T, 4] {
        let mut p = eye(4);
        stack([for z in seen {
            let moved = x + 0.1 * [x[3] * cos(x[2]), x[3] * sin(x[2]), 0.2, 0.0];
            let f = stack([for i in 0..4 { grad(moved[i], x) }]);
            p = matmul(matmul(f, p), transpose(f)) + 0.01 * eye(4);
            let range = sqrt(square(moved[0]) + square(moved[1]));
            let expected: f64[2] = [range, atan2(moved[1], moved[0])];
            let h = jacobian(expected, moved);
            let hp = matmul(h, p);
            let gain = transpose(solve(matmul(hp, transpose(h)) + 0.1 * eye(2), hp));
            x = moved + matmul(gain, z - expected);
            p -= matmul(gain, hp);
            x
        }])
    }

    pub fn time_warp<N, M>(a: f32[N], b: f32[M]) -> f32[] {
        let mut cost = fill([N + 1, M + 1], f32::INFINITY);
        cost[0, 0] = 0.0;
        for i in 0..N {
            for j in 0..M {
                let before = minimum(minimum(cost[i, j], cost[i, j + 1]), cost[i + 1, j]);
                cost[i + 1, j + 1] = abs(a[i] - b[j]) + before;
            }
        }
        cost[N, M]
    }

    pub fn sparse_matvec<N, K>(
        starts: i64[N + 1],
        columns: i64[K],
        values: f32[K],
        x: f32[N],
    ) -> f32[N] {
        stack([for row in 0..N {
            let mut total = 0.0;
            for k in starts[row]..starts[row + 1] {
                total += values[k] * x[columns[k]];
            }
            total
        }])
    }

    pub fn tridiagonal<N>(
        lower: f64[N],
        mut diagonal: f64[N],
        upper: f64[N],
        mut x: f64[N],
    ) -> f64[N] {
        for i in 1..N {
            let factor = lower[i] / diagonal[i - 1];
            diagonal[i] -= factor * upper[i - 1];
            x[i] -= factor * x[i - 1];
        }
        x[N - 1] /= diagonal[N - 1];
        for i in (0..N - 1).rev() {
            x[i] = (x[i] - upper[i] * x[i + 1]) / diagonal[i];
        }
        x
    }

    pub fn escape_time<N>(points: f64[N, 2], most: i32) -> i32[N] {
        stack([for [a, b] in points {
            let (mut x, mut y, mut steps) = (0.0f64, 0.0f64, 0i32);
            while steps < most && x * x + y * y <= 4.0 {
                (x, y) = (x * x - y * y + a, 2.0 * x * y + b);
                steps += 1;
            }
            steps
        }])
    }

    /// Gradient descent on Rosenbrock's function.
    pub fn descent(mut p: f64[4], steps: usize) -> f64[4] {
        for _ in 0..steps {
            let mut loss = 0.0;
            for i in 0..3 {
                loss += 100.0 * square(p[i + 1] - square(p[i])) + square(1.0 - p[i]);
            }
            p -= 1e-4 * grad(loss, p);
        }
        p
    }
}
