use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::compute::concat_batches;
use datafusion::parquet::arrow::{ArrowWriter, arrow_reader::ParquetRecordBatchReaderBuilder};
use shapewise::{arrow::Column, prelude::*};
use std::fs::File;
use std::io::{BufRead, BufReader, Lines};
use std::net::{TcpListener, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStderr, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

const FILES: i64 = 8;
const ROWS: i64 = 40 * FILES;

fn example() -> PathBuf {
    std::env::current_exe().unwrap().with_file_name("../examples/embed")
}

/// Writes a table of several files, in which the row `null` has no text.
fn write_texts(folder: &Path, rows: i64, null: Option<i64>) {
    let text = |id: i64| match id {
        0 => "A kitten naps.".into(),
        1 => "sleeping cat".into(),
        2 => String::new(),
        _ => format!("Parcel {id} is {}late.", "very ".repeat(id as usize % 9)),
    };
    std::fs::create_dir(folder).unwrap();
    for file in 0..FILES {
        let ids = || (file..rows).step_by(FILES as usize);
        let texts = StringArray::from_iter(ids().map(|id| (Some(id) != null).then(|| text(id))));
        let columns: [(_, ArrayRef, _); 2] = [
            ("id", Arc::new(Int64Array::from_iter_values(ids())), false),
            ("text", Arc::new(texts), true),
        ];
        let batch = RecordBatch::try_from_iter_with_nullable(columns).unwrap();
        let file = File::create(folder.join(format!("{file}.parquet"))).unwrap();
        let mut writer = ArrowWriter::try_new(file, batch.schema(), None).unwrap();
        writer.write(&batch).unwrap();
        writer.close().unwrap();
    }
}

/// The embeddings in a file, whose ids must count up from 0.
fn read_embeddings(path: &Path) -> Tensor<f32, shape![?, 384]> {
    let reader = ParquetRecordBatchReaderBuilder::try_new(File::open(path).unwrap()).unwrap();
    let batches = Vec::from_iter(reader.build().unwrap().map(Result::unwrap));
    let table = concat_batches(&batches[0].schema(), &batches).unwrap();
    let ids = Column::<i64, shape![?]>::new(&table["id"]).unwrap();
    assert!(ids.view().iter().copied().eq(0..table.num_rows() as i64), "{ids:?}");
    Column::new(&table["embedding"]).unwrap().to_tensor()
}

fn start(texts: &Path, embeddings: &Path, cluster: Option<&Cluster>) -> Child {
    let flag = cluster.map(|cluster| format!("--ballista=127.0.0.1:{}", cluster.port));
    Command::new(example())
        .args([texts, embeddings])
        .args(flag)
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

/// What the program wrote to standard error, as an `Err` if it failed.
fn finish(program: Child) -> Result<String, String> {
    let output = program.wait_with_output().unwrap();
    let text = String::from_utf8_lossy(&output.stderr).into();
    if output.status.success() { Ok(text) } else { Err(text) }
}

/// The processes that the script `cluster` starts.
struct Cluster {
    script: Child,
    port: u16,
    log: Lines<BufReader<ChildStderr>>,
}

impl Cluster {
    fn start() -> Self {
        // These lie below the ports that the system gives to outgoing connections.
        let is_free = |port: u16| TcpListener::bind(("127.0.0.1", port)).is_ok();
        let port = (21000..22000).step_by(5).find(|&port| (port..port + 5).all(is_free)).unwrap();
        let mut command = Command::new(Path::new(env!("CARGO_MANIFEST_DIR")).join("cluster"));
        command.arg(port.to_string()).env("EMBED", example()).stderr(Stdio::piped());
        let mut script = command.spawn().unwrap();
        for port in [port, port + 1, port + 3] {
            while TcpStream::connect(("127.0.0.1", port)).is_err() {
                assert!(script.try_wait().unwrap().is_none(), "the cluster has ended");
                std::thread::sleep(Duration::from_millis(100));
            }
        }
        Self { port, log: BufReader::new(script.stderr.take().unwrap()).lines(), script }
    }

    /// The next process that loads the model, or `None` once the cluster has stopped.
    fn next_loader(&mut self) -> Option<String> {
        let process = |line: String| {
            Some(line.strip_prefix("process ")?.strip_suffix(" loads the model")?.into())
        };
        self.log.by_ref().map_while(Result::ok).find_map(process)
    }

    fn stop(&mut self) {
        if self.script.try_wait().unwrap().is_none() {
            signal("-TERM", &self.script.id().to_string());
            self.script.wait().unwrap();
        }
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        self.stop();
    }
}

fn signal(name: &str, process: &str) {
    let sent = Command::new("sh").args(["-c", "kill \"$@\"", "kill", name, process]).status();
    assert!(sent.unwrap().success());
}

#[test]
fn a_cluster_gives_the_rows_of_one_process_even_if_an_executor_is_killed() {
    let scratch = tempfile::tempdir().unwrap();
    let [texts, damaged, out] =
        ["texts", "damaged", "out.parquet"].map(|name| scratch.path().join(name));
    write_texts(&texts, ROWS, None);
    write_texts(&damaged, ROWS, Some(217));
    let take_result = || {
        let embeddings = read_embeddings(&out);
        std::fs::remove_file(&out).unwrap();
        embeddings
    };
    let bad_row_is_named = |cluster| {
        std::fs::write(&out, "older").unwrap();
        let error = finish(start(&damaged, &out, cluster)).unwrap_err();
        assert!(error.contains("text = NULL and id = 217: its text is null"), "{error}");
        assert_eq!(std::fs::read_to_string(&out).unwrap(), "older");
    };

    let log = finish(start(&texts, &out, None)).unwrap();
    assert_eq!(log.matches("loads the model").count(), 1);
    let expected = take_result();
    assert_eq!(expected.shape()[0] as i64, ROWS);
    // The cosine that sentence-transformers gives for the first two texts.
    assert!((expected.row(0).dot(&expected.row(1)) - 0.679).abs() < 1e-3);
    bad_row_is_named(None);

    let mut cluster = Cluster::start();
    for _ in 0..2 {
        assert_eq!(finish(start(&texts, &out, Some(&cluster))).unwrap(), "");
        assert!(take_result().allclose_with(&expected, 0.0, 1e-5));
    }
    bad_row_is_named(Some(&cluster));
    cluster.stop();
    let loaders = Vec::from_iter(std::iter::from_fn(|| cluster.next_loader()));
    assert!(matches!(&loaders[..], [first, second] if first != second), "{loaders:?}");

    // With few rows, the other executor is idle by the time that the dead one is missed.
    let few = scratch.path().join("few");
    write_texts(&few, 2 * FILES, None);
    for (texts, rows) in [(&texts, ROWS), (&few, 2 * FILES)] {
        // An executor that has begun to load the model has a task, and has not finished it.
        let mut cluster = Cluster::start();
        let query = start(texts, &out, Some(&cluster));
        signal("-KILL", &cluster.next_loader().unwrap());
        finish(query).unwrap();
        let first_rows = expected.as_slice()[..rows as usize * 384].to_vec();
        let found = Tensor::<f32, shape![?]>::from(take_result().as_slice().to_vec());
        assert!(found.allclose_with(&Tensor::<f32, shape![?]>::from(first_rows), 0.0, 1e-5));
    }
}
