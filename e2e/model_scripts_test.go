package e2e

// modelScript is a list of steps, each with the answer that the model and Kafka must give.
//
//	produce    a batch; producer=1 is a second producer id
//	marker     an abort marker, straight to the partition
//	init, add, abort
//	           InitProducerId, AddPartitionsToTxn and EndTxn
//	settle     the coordinator writes the marker that it owes
//	expire     the broker looks for expired producers
//	delete     DeleteRecords
//	clean      compaction, where later records supersede those before an offset
//	crash      the broker is killed, and keeps the batches that end at or below an offset
//	restart    the broker stops cleanly and starts again; only after a crash
//	epoch-end  OffsetForLeaderEpoch
//
// A fetched batch reads "[2,5) n3 e1 s7 L0": offsets, record count, producer epoch, first
// sequence, and the first of the script's leaders.
//
// A real broker does not wait for settle or expire. So settle comes straight after a step that
// begins an abort, and expire straight after an old batch.
//
// The model's answers between an abort and its marker are therefore not compared. Nor is a
// crash after a delete: a killed broker may or may not come back with its earlier log start.
type modelScript struct {
	name         string
	topicConfigs []string
	transcript   string
}

// segmentPerBatch lets the cleaner have all but the last batch.
var segmentPerBatch = []string{"segment.ms=1", "min.cleanable.dirty.ratio=0"}

var modelScripts = []modelScript{
	{
		name: "an unknown producer begins anywhere",
		transcript: `
			produce epoch=3 seq=7 count=2             -> stored at 0
			produce epoch=3 seq=9 count=1             -> stored at 2
			produce producer=1 epoch=0 seq=40 count=1 -> stored at 3
			fetch offset=0                            -> [0,2) n2 e3 s7 L0; [2,3) n1 e3 s9 L0; [3,4) n1 e0 s40 L0`,
	},
	{
		name: "only the next sequence is stored",
		transcript: `
			produce epoch=0 seq=0 count=3 -> stored at 0
			produce epoch=0 seq=4 count=1 -> OUT_OF_ORDER_SEQUENCE_NUMBER
			produce epoch=0 seq=3 count=2 -> stored at 3
			produce epoch=0 seq=0 count=2 -> OUT_OF_ORDER_SEQUENCE_NUMBER
			produce epoch=0 seq=1 count=2 -> OUT_OF_ORDER_SEQUENCE_NUMBER
			produce epoch=0 seq=0 count=5 -> OUT_OF_ORDER_SEQUENCE_NUMBER
			produce epoch=0 seq=4 count=2 -> OUT_OF_ORDER_SEQUENCE_NUMBER
			produce epoch=0 seq=3 count=2 -> duplicate of 3
			fetch offset=0                -> [0,3) n3 e0 s0 L0; [3,5) n2 e0 s3 L0`,
	},
	{
		name: "the last five batches are known again",
		transcript: `
			produce epoch=0 seq=0 count=1 -> stored at 0
			produce epoch=0 seq=1 count=2 -> stored at 1
			produce epoch=0 seq=3 count=1 -> stored at 3
			produce epoch=0 seq=4 count=1 -> stored at 4
			produce epoch=0 seq=5 count=1 -> stored at 5
			produce epoch=0 seq=0 count=1 -> duplicate of 0
			produce epoch=0 seq=6 count=1 -> stored at 6
			produce epoch=0 seq=0 count=1 -> OUT_OF_ORDER_SEQUENCE_NUMBER
			produce epoch=0 seq=1 count=2 -> duplicate of 1
			produce epoch=0 seq=6 count=1 -> duplicate of 6
			fetch offset=5                -> [5,6) n1 e0 s5 L0; [6,7) n1 e0 s6 L0`,
	},
	{
		name: "sequences wrap",
		transcript: `
			produce epoch=0 seq=2147483646 count=3 -> stored at 0
			produce epoch=0 seq=0 count=1          -> OUT_OF_ORDER_SEQUENCE_NUMBER
			produce epoch=0 seq=1 count=1          -> stored at 3
			produce epoch=0 seq=2147483646 count=3 -> duplicate of 0
			fetch offset=0                         -> [0,3) n3 e0 s2147483646 L0; [3,4) n1 e0 s1 L0`,
	},
	{
		name: "a higher epoch begins at sequence 0 and fences lower ones",
		transcript: `
			produce epoch=1 seq=0 count=2 -> stored at 0
			produce epoch=0 seq=2 count=1 -> INVALID_PRODUCER_EPOCH
			produce epoch=4 seq=2 count=1 -> OUT_OF_ORDER_SEQUENCE_NUMBER
			produce epoch=1 seq=2 count=1 -> stored at 2
			produce epoch=4 seq=0 count=2 -> stored at 3
			produce epoch=4 seq=2 count=1 -> stored at 5
			produce epoch=1 seq=3 count=1 -> INVALID_PRODUCER_EPOCH
			produce epoch=1 seq=2 count=1 -> INVALID_PRODUCER_EPOCH
			fetch offset=0                -> [0,2) n2 e1 s0 L0; [2,3) n1 e1 s2 L0; [3,5) n2 e4 s0 L0; [5,6) n1 e4 s2 L0`,
	},
	{
		name: "a marker fences older epochs",
		transcript: `
			init                          -> epoch 0
			produce epoch=0 seq=0 count=2 -> stored at 0
			init                          -> epoch 1
			add epoch=1                   -> ok
			abort epoch=1                 -> ok
			settle                        -> [0,3) L0
			produce epoch=0 seq=2 count=1 -> INVALID_PRODUCER_EPOCH
			produce epoch=0 seq=0 count=2 -> INVALID_PRODUCER_EPOCH
			produce epoch=1 seq=2 count=1 -> OUT_OF_ORDER_SEQUENCE_NUMBER
			produce epoch=1 seq=0 count=2 -> stored at 3
			fetch offset=0                -> [0,2) n2 e0 s0 L0; [2,3) marker e1 s-1 L0; [3,5) n2 e1 s0 L0`,
	},
	{
		name: "a marker makes a producer known",
		transcript: `
			marker epoch=2                -> stored at 0
			produce epoch=1 seq=0 count=1 -> INVALID_PRODUCER_EPOCH
			produce epoch=2 seq=5 count=1 -> OUT_OF_ORDER_SEQUENCE_NUMBER
			produce epoch=2 seq=0 count=1 -> stored at 1
			fetch offset=0                -> [0,1) marker e2 s-1 L0; [1,2) n1 e2 s0 L0`,
	},
	{
		name: "a marker of the same epoch keeps the sequence",
		transcript: `
			init                          -> epoch 0
			produce epoch=0 seq=0 count=2 -> stored at 0
			add epoch=0                   -> ok
			abort epoch=0                 -> ok
			settle                        -> [0,3) L0
			produce epoch=0 seq=0 count=1 -> OUT_OF_ORDER_SEQUENCE_NUMBER
			produce epoch=0 seq=0 count=2 -> duplicate of 0
			produce epoch=0 seq=2 count=1 -> stored at 3
			fetch offset=0                -> [0,2) n2 e0 s0 L0; [2,3) marker e0 s-1 L0; [3,4) n1 e0 s2 L0`,
	},
	{
		name: "a marker of a lower epoch is refused",
		transcript: `
			produce epoch=2 seq=0 count=1 -> stored at 0
			marker epoch=1                -> refused
			produce epoch=1 seq=0 count=1 -> INVALID_PRODUCER_EPOCH
			fetch offset=0                -> [0,1) n1 e2 s0 L0`,
	},
	{
		name: "a new epoch alone fences nothing",
		transcript: `
			init                          -> epoch 0
			produce epoch=0 seq=0 count=1 -> stored at 0
			init                          -> epoch 1
			produce epoch=0 seq=1 count=1 -> stored at 1
			add epoch=0                   -> PRODUCER_FENCED
			add epoch=1                   -> ok
			settle                        -> [0,2) L0
			produce epoch=0 seq=2 count=1 -> stored at 2
			fetch offset=0                -> [0,1) n1 e0 s0 L0; [1,2) n1 e0 s1 L0; [2,3) n1 e0 s2 L0`,
	},
	{
		name: "a new epoch aborts an open transaction",
		transcript: `
			init                          -> epoch 0
			produce epoch=0 seq=0 count=1 -> stored at 0
			add epoch=0                   -> ok
			add epoch=0                   -> ok
			init                          -> CONCURRENT_TRANSACTIONS
			settle                        -> [0,2) L0
			add epoch=0                   -> PRODUCER_FENCED
			abort epoch=0                 -> PRODUCER_FENCED
			produce epoch=0 seq=1 count=1 -> INVALID_PRODUCER_EPOCH
			init                          -> epoch 2
			abort epoch=0                 -> PRODUCER_FENCED
			produce epoch=2 seq=0 count=1 -> stored at 2
			fetch offset=0                -> [0,1) n1 e0 s0 L0; [1,2) marker e1 s-1 L0; [2,3) n1 e2 s0 L0`,
	},
	{
		name: "an abort can be repeated but needs a transaction",
		transcript: `
			init           -> epoch 0
			abort epoch=0  -> INVALID_TXN_STATE
			add epoch=0    -> ok
			abort epoch=0  -> ok
			settle         -> [0,1) L0
			abort epoch=0  -> ok
			settle         -> [0,1) L0
			add epoch=0    -> ok
			abort epoch=0  -> ok
			settle         -> [0,2) L0
			init           -> epoch 1
			abort epoch=1  -> INVALID_TXN_STATE
			fetch offset=0 -> [0,1) marker e0 s-1 L0; [1,2) marker e0 s-1 L0`,
	},
	{
		name: "a producer expires by its records' timestamps",
		transcript: `
			produce producer=1 epoch=0 seq=0 count=1 hours-old=23 -> stored at 0
			produce epoch=0 seq=0 count=2 hours-old=25            -> stored at 1
			expire                                                -> 1 remembered
			produce epoch=0 seq=0 count=2                         -> stored at 3
			produce producer=1 epoch=0 seq=0 count=1              -> duplicate of 0
			fetch offset=0                                        -> [0,1) n1 e0 s0 L0; [1,3) n2 e0 s0 L0; [3,5) n2 e0 s0 L0`,
	},
	{
		name: "one old batch after fresh ones undoes a fence",
		transcript: `
			marker epoch=1                              -> stored at 0
			produce epoch=1 seq=0 count=1               -> stored at 1
			expire                                      -> 1 remembered
			produce epoch=0 seq=9 count=1               -> INVALID_PRODUCER_EPOCH
			produce epoch=1 seq=1 count=1 hours-old=168 -> stored at 2
			expire                                      -> 0 remembered
			produce epoch=0 seq=9 count=1               -> stored at 3
			fetch offset=0                              -> [0,1) marker e1 s-1 L0; [1,2) n1 e1 s0 L0; [2,3) n1 e1 s1 L0; [3,4) n1 e0 s9 L0`,
	},
	{
		name: "deleting records keeps the producer",
		transcript: `
			produce epoch=1 seq=0 count=2 -> stored at 0
			produce epoch=1 seq=2 count=3 -> stored at 2
			delete before=3               -> [3,5) L0
			fetch offset=2                -> OFFSET_OUT_OF_RANGE
			fetch offset=3                -> [2,5) n3 e1 s2 L0
			fetch offset=5                -> nothing
			fetch offset=6                -> OFFSET_OUT_OF_RANGE
			delete before=1               -> [3,5) L0
			delete before=5               -> [5,5) L0
			fetch offset=5                -> nothing
			produce epoch=1 seq=0 count=2 -> duplicate of 0
			produce epoch=0 seq=0 count=1 -> INVALID_PRODUCER_EPOCH
			produce epoch=1 seq=6 count=1 -> OUT_OF_ORDER_SEQUENCE_NUMBER
			produce epoch=1 seq=5 count=1 -> stored at 5
			fetch offset=5                -> [5,6) n1 e1 s5 L0`,
	},
	{
		name:         "cleaning keeps the header of a live producer's last batch",
		topicConfigs: segmentPerBatch,
		transcript: `
			produce epoch=0 seq=0 count=2                         -> stored at 0
			produce epoch=0 seq=2 count=2                         -> stored at 2
			produce producer=1 epoch=0 seq=0 count=1 hours-old=25 -> stored at 4
			expire                                                -> 1 remembered
			produce producer=2 epoch=0 seq=0 count=1              -> stored at 5
			produce producer=2 epoch=0 seq=1 count=1              -> stored at 6
			clean before=5                                        -> [0,7) L0
			fetch offset=0                                        -> [2,4) n0 e0 s2 L0; [5,6) n1 e0 s0 L0; [6,7) n1 e0 s1 L0
			produce epoch=0 seq=0 count=2                         -> duplicate of 0`,
	},
	{
		name:         "cleaning keeps that header behind a marker of the same epoch only",
		topicConfigs: segmentPerBatch,
		transcript: `
			produce epoch=0 seq=0 count=2            -> stored at 0
			marker epoch=0                           -> stored at 2
			produce producer=1 epoch=0 seq=0 count=1 -> stored at 3
			marker producer=1 epoch=1                -> stored at 4
			produce producer=2 epoch=0 seq=0 count=1 -> stored at 5
			produce producer=2 epoch=0 seq=1 count=1 -> stored at 6
			clean before=5                           -> [0,7) L0
			fetch offset=0                           -> [0,2) n0 e0 s0 L0; [2,3) marker e0 s-1 L0; [4,5) marker e1 s-1 L0; [5,6) n1 e0 s0 L0; [6,7) n1 e0 s1 L0`,
	},
	{
		name: "a lost tail takes the sequence back",
		transcript: `
			produce epoch=0 seq=0 count=2 -> stored at 0
			produce epoch=0 seq=2 count=1 -> stored at 2
			produce epoch=0 seq=3 count=2 -> stored at 3
			produce epoch=0 seq=5 count=1 -> stored at 5
			crash keep=4                  -> [0,3) L1
			fetch offset=6                -> OFFSET_OUT_OF_RANGE
			produce epoch=0 seq=6 count=1 -> OUT_OF_ORDER_SEQUENCE_NUMBER
			produce epoch=0 seq=2 count=1 -> duplicate of 2
			produce epoch=0 seq=3 count=4 -> stored at 3
			epoch-end leader=0            -> 3
			epoch-end leader=1            -> 7
			epoch-end leader=1 plus=1     -> -1
			fetch offset=0                -> [0,2) n2 e0 s0 L0; [2,3) n1 e0 s2 L0; [3,7) n4 e0 s3 L1`,
	},
	{
		name: "a lost marker fences no longer",
		transcript: `
			produce epoch=0 seq=0 count=1 -> stored at 0
			marker epoch=1                -> stored at 1
			produce epoch=0 seq=1 count=1 -> INVALID_PRODUCER_EPOCH
			crash keep=1                  -> [0,1) L1
			produce epoch=0 seq=1 count=1 -> stored at 1
			fetch offset=0                -> [0,1) n1 e0 s0 L0; [1,2) n1 e0 s1 L1`,
	},
	{
		name: "a marker that is left still fences",
		transcript: `
			produce epoch=0 seq=0 count=1 -> stored at 0
			marker epoch=1                -> stored at 1
			produce epoch=1 seq=0 count=2 -> stored at 2
			crash keep=2                  -> [0,2) L1
			produce epoch=0 seq=1 count=1 -> INVALID_PRODUCER_EPOCH
			produce epoch=1 seq=2 count=1 -> OUT_OF_ORDER_SEQUENCE_NUMBER
			restart                       -> [0,2) L2
			produce epoch=0 seq=1 count=1 -> INVALID_PRODUCER_EPOCH
			produce epoch=1 seq=2 count=1 -> OUT_OF_ORDER_SEQUENCE_NUMBER
			produce epoch=1 seq=0 count=1 -> stored at 2
			epoch-end leader=0            -> 2
			epoch-end leader=1            -> 2
			fetch offset=0                -> [0,1) n1 e0 s0 L0; [1,2) marker e1 s-1 L0; [2,3) n1 e1 s0 L2`,
	},
	{
		name: "a producer whose batches are all lost is unknown",
		transcript: `
			produce epoch=2 seq=0 count=2 -> stored at 0
			crash keep=0                  -> [0,0) L1
			epoch-end leader=0            -> 0
			epoch-end leader=1            -> 0
			produce epoch=1 seq=9 count=1 -> stored at 0
			epoch-end leader=0            -> 0
			fetch offset=0                -> [0,1) n1 e1 s9 L1`,
	},
	{
		name: "restarts that lose nothing end the leader epoch",
		transcript: `
			produce epoch=0 seq=0 count=2 -> stored at 0
			epoch-end leader=0            -> 2
			epoch-end leader=0 plus=1     -> -1
			crash keep=2                  -> [0,2) L1
			produce epoch=0 seq=2 count=2 -> stored at 2
			restart                       -> [0,4) L2
			epoch-end leader=2            -> 4
			produce epoch=0 seq=2 count=2 -> duplicate of 2
			produce epoch=0 seq=4 count=1 -> stored at 4
			epoch-end leader=0            -> 2
			epoch-end leader=1            -> 4
			epoch-end leader=2            -> 5
			epoch-end leader=2 plus=1     -> -1
			fetch offset=0                -> [0,2) n2 e0 s0 L0; [2,4) n2 e0 s2 L1; [4,5) n1 e0 s4 L2`,
	},
	{
		name: "an epoch ends no lower than the log's start",
		transcript: `
			produce epoch=0 seq=0 count=2 -> stored at 0
			produce epoch=0 seq=2 count=2 -> stored at 2
			crash keep=2                  -> [0,2) L1
			produce epoch=0 seq=2 count=3 -> stored at 2
			delete before=1               -> [1,5) L1
			epoch-end leader=0            -> 2
			delete before=4               -> [4,5) L1
			epoch-end leader=0            -> 4
			epoch-end leader=1            -> 5
			restart                       -> [4,5) L2
			epoch-end leader=0            -> 4
			epoch-end leader=1            -> 5
			fetch offset=4                -> [2,5) n3 e0 s2 L1`,
	},
	{
		name: "a restarted broker knows only the last batch again",
		transcript: `
			produce epoch=0 seq=0 count=1 -> stored at 0
			produce epoch=0 seq=1 count=1 -> stored at 1
			crash keep=2                  -> [0,2) L1
			produce epoch=0 seq=0 count=1 -> OUT_OF_ORDER_SEQUENCE_NUMBER
			produce epoch=0 seq=2 count=1 -> stored at 2
			produce epoch=0 seq=1 count=1 -> duplicate of 1
			restart                       -> [0,3) L2
			produce epoch=0 seq=1 count=1 -> OUT_OF_ORDER_SEQUENCE_NUMBER
			produce epoch=0 seq=2 count=1 -> duplicate of 2
			fetch offset=0                -> [0,1) n1 e0 s0 L0; [1,2) n1 e0 s1 L0; [2,3) n1 e0 s2 L1`,
	},
	{
		name: "a restart keeps a producer whose records were deleted",
		transcript: `
			produce epoch=1 seq=0 count=1            -> stored at 0
			produce producer=1 epoch=0 seq=0 count=1 -> stored at 1
			crash keep=2                             -> [0,2) L1
			delete before=1                          -> [1,2) L1
			restart                                  -> [1,2) L2
			produce epoch=0 seq=0 count=1            -> INVALID_PRODUCER_EPOCH
			fetch offset=1                           -> [1,2) n1 e0 s0 L0`,
	},
	{
		name: "a restart with an empty log forgets every producer",
		transcript: `
			produce epoch=1 seq=0 count=1 -> stored at 0
			crash keep=1                  -> [0,1) L1
			delete before=1               -> [1,1) L1
			produce epoch=0 seq=0 count=1 -> INVALID_PRODUCER_EPOCH
			restart                       -> [1,1) L2
			produce epoch=0 seq=0 count=1 -> stored at 1
			fetch offset=1                -> [1,2) n1 e0 s0 L2`,
	},
}
