"""Rules on record files."""

from .rule import Rule

RULES = (
    Rule(
        "feature-length",
        "error",
        "A feature's length differs from what the reader expects",
        meaning="Lengths are fixed when the data is written. The reader's max_seq_length, "
        "max_predictions_per_seq and num_cands must equal them in every shard. Lowering "
        "a flag to save GPU memory does not shorten the records.",
        fix="If all files agree, pass the lengths that they hold. If a few differ, they are "
        "left from an earlier run: remove them or write them again. `guarded-bert "
        "repair` re-pads records to other lengths where only padding is lost.",
        switch_off="Never: TensorFlow fails on the same input.",
        symptoms=(
            "Key: input_mask.  Can't parse serialized Example.",
            "Number of int64 values != expected",
        ),
        stands_for=("InvalidArgumentError",),
    ),
    Rule(
        "missing-feature",
        "error",
        "The records lack a feature that the reader needs",
        meaning="The files were probably written for another task or by another code base.",
        fix="Point the job at the right files, or write them with the script that belongs to it.",
        switch_off="Never: TensorFlow fails on the same input.",
        symptoms=("Feature: masked_lm_ids (data type: int64) is required but could not be found.",),
        stands_for=("InvalidArgumentError",),
    ),
    Rule(
        "feature-type",
        "error",
        "A feature has another type than the reader expects",
        meaning="An Example holds int64, float or bytes lists, and the parser converts none of "
        "them.",
        fix="Write the feature with the reader's type, or change the reader's spec.",
        switch_off="Never: TensorFlow fails on the same input.",
        symptoms=(
            "Key: label_ids.  Data types don't match. Data type: float but expected type: int64",
        ),
        stands_for=("InvalidArgumentError",),
    ),
    Rule(
        "truncated-record",
        "error",
        "A file ends in the middle of a record or of a compressed stream",
        meaning="The writer was killed or never closed the file, the disk filled up, or a copy "
        "stopped early. TensorFlow does not name the file, and when the cut falls "
        "inside a header it says nothing at all.",
        fix="Copy or write the file again. `guarded-bert repair` keeps its intact records, "
        "and with a damage budget the job reads the records before the damage.",
        switch_off="When the file is still being written and will be whole before the job reads "
        "that far.",
        symptoms=("truncated record at 10035180",),
        stands_for=("DataLossError",),
    ),
    Rule(
        "corrupt-record",
        "error",
        "A record fails its checksum",
        meaning="Bytes changed after the record was written: a bad disk or copy, or two writers "
        "on one file. The record is read twice, and a fault that does not repeat is "
        "only a warning.",
        fix="Copy or write the file again. `guarded-bert repair` keeps every other record.",
        switch_off="Never: TensorFlow fails on the same input.",
        symptoms=("corrupted record at 44859",),
        stands_for=("DataLossError",),
    ),
    Rule(
        "not-a-tfrecord",
        "error",
        "An input file is not a TFRecord file",
        meaning="The pattern matched raw text, JSON, an archive, a folder, a git-lfs pointer or "
        "some other file.",
        fix="Narrow the pattern, or first turn the file into records.",
        switch_off="Never: TensorFlow fails on the same input.",
        symptoms=("corrupted record at 0",),
        stands_for=("DataLossError",),
    ),
    Rule(
        "not-an-example",
        "error",
        "A record is intact, but its payload is not a tf.train.Example",
        meaning="The writer stored something else. TensorFlow 1.15 can crash with a "
        "segmentation fault on such a record.",
        fix="Write `example.SerializeToString()`. `guarded-bert repair` drops such records "
        "from a file of Examples.",
        switch_off="When the job decodes the payloads itself.",
        symptoms=("Could not parse example input",),
        stands_for=("InvalidArgumentError",),
    ),
    Rule(
        "undecodable-record",
        "error",
        "A function of the input pipeline fails on a record",
        meaning="The record parses, and then decode_raw, reshape, parse_tensor or an image decoder "
        "fails on one of its features. TensorFlow names neither the file nor the feature, so a "
        "running job looks for the record after the failure.",
        fix="Decode the feature with the type and shape that it was written with, or write the "
        "data again without that record.",
        switch_off="Switching it off only restores TensorFlow's own message.",
        stands_for=("InvalidArgumentError",),
    ),
    Rule(
        "unreadable-file",
        "error",
        "A file cannot be opened or read",
        meaning="Permissions, a broken link or the file system keep the job from reading it.",
        fix="Fix what the operating system's message names.",
        switch_off="When the workers can read a file that the client cannot.",
        symptoms=("Permission denied",),
        stands_for=("PermissionDeniedError",),
    ),
    Rule(
        "compressed-input",
        "warning",
        "Record files are compressed with gzip, zlib or Snappy",
        meaning="The guarded builders read such files, but the original input functions do not. "
        "TensorFlow 1.15 reads only the first member of a concatenated gzip file.",
        fix="Use the guarded builders, pass compression_type to TFRecordDataset, or "
        "decompress the files.",
        switch_off="When every reader of the data handles compression.",
        symptoms=("corrupted record at 0",),
    ),
    Rule(
        "wrong-compression",
        "error",
        "A file's compression differs from the reader's",
        meaning="TFRecordDataset does not detect compression; it uses the one it is given.",
        fix="Set compression_type to what the files have, or use the guarded builders.",
        switch_off="Never: TensorFlow fails on the same input.",
        symptoms=(
            "corrupted record at 0",
            "inflate() failed with error -3: incorrect header check",
        ),
        stands_for=("DataLossError",),
    ),
    Rule(
        "no-input-files",
        "error",
        "An input pattern matches nothing",
        meaning="TensorFlow ignores a pattern that matches nothing if others match. With no "
        "file at all, training fails with a dtype error and evaluation reports 0.0.",
        fix="Correct the pattern. TensorFlow expands neither `~` nor `$VARIABLES`.",
        switch_off="When a pattern is meant to be optional.",
        symptoms=(
            "Tensor conversion requested dtype string for Tensor with dtype float32",
            "must contain `tf.string` elements",
        ),
        stands_for=("NotFoundError", "ValueError"),
    ),
    Rule(
        "no-records",
        "error",
        "The input yields no batch",
        meaning="The files hold no record, or fewer than one batch that is then dropped. A "
        "repeating input hangs, and an evaluation reports 0.0. Some empty shards among "
        "full ones are fine. In a loop of the script's own it is a warning.",
        fix="Check that the writer found its text and finished, or lower the batch size.",
        switch_off="When an empty input is expected.",
    ),
    Rule(
        "duplicate-input",
        "warning",
        "One file is listed more than once",
        meaning="Overlapping patterns or links make its records count several times.",
        fix="List each file once.",
        switch_off="When the repeat is there to weight the data.",
    ),
    Rule(
        "missing-shard",
        "warning",
        "Numbered shards have a gap",
        meaning="Names such as `-00003-of-00008` say how many shards there are, and some are "
        "not in the input. It is an error where `guarded-bert repair` was stopped before it had "
        "filled the folder.",
        fix="Write or copy the missing shards, or widen the pattern.",
        switch_off="When training on a subset on purpose.",
    ),
    Rule(
        "input-changed",
        "warning",
        "An input file changed while it was being read",
        meaning="Something is still writing or copying it. The file is read again, and a job is "
        "never stopped over what it then holds. One that keeps changing is not checked.",
        fix="Wait for the writer, or have it write under another name and then rename the file.",
        switch_off="When the data is replaced during training on purpose.",
    ),
    Rule(
        "value-out-of-range",
        "error",
        "An id, position, label or weight is outside its bounds",
        meaning="Token ids must be below vocab_size, segment ids below type_vocab_size, "
        "positions below the length and labels below the class count. All must fit "
        "int32, and weights must be finite and not negative. A CPU raises an error for "
        "some of these; a GPU or TPU continues with wrong values. A label of -1 or -100 "
        "usually marks padding, which the loss must mask or ignore.",
        fix="Use the config and the vocabulary that the data was made with, or write the "
        "data again.",
        switch_off="For `check`, when the pipeline maps the values into range after parsing. A "
        "running job computes the index as its step does.",
        symptoms=("indices[5] = 30522 is not in [0, 28996)",),
        stands_for=("InvalidArgumentError",),
    ),
    Rule(
        "row-layout",
        "error",
        "Candidates and length match the data only as a product",
        meaning="Features of [num_cands, max_seq_length] are stored flat, so 32 x 64 parses as "
        "well as 64 x 32 does, and the model trains on rows cut in the wrong places.",
        fix="Pass the split that the data was written with.",
        switch_off="When the rows really have no [CLS] at the start and no padding at the end.",
    ),
    Rule(
        "malformed-sequence",
        "warning",
        "A mask or a prediction does not fit its sequence",
        meaning="input_mask should be ones and then zeros, and no weighted prediction should "
        "point into the padding. Large inputs are sampled for this rule.",
        fix="Fix the writer's padding.",
        switch_off="When the data is padded on the left or packed on purpose.",
    ),
    Rule(
        "mostly-unknown-tokens",
        "warning",
        "At least half of the tokens are [UNK]",
        meaning="The data was probably made with the wrong vocabulary or casing. Without a "
        "vocabulary file, the rule applies only to data that uses BERT's own ids: 100 "
        "for [UNK] and 101 for [CLS]. Large inputs are sampled.",
        fix="Write the data again with the model's vocab_file and do_lower_case.",
        switch_off="When id 100 is an ordinary token in your vocabulary.",
    ),
    Rule(
        "manifest-mismatch",
        "error",
        "The files differ from their manifest",
        meaning="A shard is gone, or holds other records than when the manifest was written. No "
        "reader can see a cut between two records. An input file that the manifest "
        "does not list is a warning.",
        fix="Restore the files. If they were changed on purpose, write a new manifest.",
        switch_off="Do not; run without the manifest instead.",
        stands_for=("DataLossError",),
    ),
    Rule(
        "repair-refused",
        "error",
        "A repair would overwrite a file or lose tokens",
        meaning="Repair never replaces a file, and it shortens records only where padding alone "
        "is cut. It re-pads a feature of no known layout only if the records show how it is "
        "padded. All this is checked before anything is written.",
        fix="Choose an empty output folder, or a length that holds every record.",
        switch_off="It cannot be switched off.",
    ),
)
