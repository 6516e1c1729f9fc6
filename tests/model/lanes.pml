/*
 * A Spin model of the lane protocol in shm/ring/writer.c and shm/ring/reader_lanes.c: two writers,
 * a signal handler that interrupts the first, the death of the second at any step, overwriting, and
 * a racing reader.
 *
 * Memory is sequentially consistent here. The flaws that swap two steps show what each release and
 * acquire in the C code is there to forbid.
 */
#define LANES 2
#define CELLS 5 /* in a lane; odd, so that records wrap and are overwritten in part */
#define SIZE 2  /* cells in a record */

/* Deliberate flaws. check.sh picks one at run time, and expects an error for all but SOUND. */
#define SOUND 0
#define ANNOUNCE_AFTER_COPY 1
#define PUBLISH_BEFORE_COPY 2
#define RELEASE_BEFORE_TOTALS 3
#define CLAIM_WITHOUT_SWAP 4
#define WAIT_FOR_LANE 5
#define CHECK_TAIL_BEFORE_COPY 6
byte flaw;

/* The segment. A cell holds the id of the record that wrote it. */
byte cell[LANES * CELLS];
byte records_before[LANES * CELLS]; /* kept with a record's first cell */
byte head[LANES], tail[LANES], records[LANES];
bool claimed[LANES];
byte dropped;
#define AT(lane, position) ((lane) * CELLS + (position) % CELLS)

/* The reader's private state. */
byte cursor[LANES], cursor_records[LANES];
byte read, missed;
byte read_ids; /* a bit for each */

/* Ghost state, used only by the assertions. */
byte written; /* published or dropped */
byte writers_done;
bool in_handler, second_is_dead, second_is_done;

inline claim() {
	lane = 0;
	do
	:: lane == LANES -> break
	:: lane < LANES && flaw == WAIT_FOR_LANE ->
		atomic { !claimed[lane] -> claimed[lane] = true }; break
	:: lane < LANES && flaw == CLAIM_WITHOUT_SWAP ->
		if
		:: !claimed[lane] -> claimed[lane] = true; break
		:: else -> lane++
		fi
	:: atomic { lane < LANES && flaw != WAIT_FOR_LANE && flaw != CLAIM_WITHOUT_SWAP ->
		if
		:: !claimed[lane] -> claimed[lane] = true; break
		:: else -> lane++
		fi }
	od
}

inline announce() {
	d_step {
		do
		:: start + SIZE - tail[lane] > CELLS -> tail[lane] = tail[lane] + SIZE
		:: else -> break
		od;
		skip
	}
}

inline copy_in(id) {
	d_step { cell[AT(lane, start)] = id; records_before[AT(lane, start)] = before };
	cell[AT(lane, start + 1)] = id
}

inline publish() {
	d_step { head[lane] = start + SIZE; written++ }
}

inline append(id) {
	claim();
	if
	:: d_step { lane == LANES -> dropped++; written++ }
	:: else ->
		d_step { start = head[lane]; before = records[lane] };
		if
		:: flaw == ANNOUNCE_AFTER_COPY -> copy_in(id); announce(); publish()
		:: flaw == PUBLISH_BEFORE_COPY -> announce(); publish(); copy_in(id)
		:: else -> announce(); copy_in(id); publish()
		fi;
		if
		:: flaw == RELEASE_BEFORE_TOTALS -> claimed[lane] = false; records[lane] = before + 1
		:: else -> records[lane] = before + 1; claimed[lane] = false
		fi
	fi;
	d_step { lane = 0; start = 0; before = 0 }
}

proctype first_writer() provided (!in_handler) {
	byte lane, start, before;
	append(1);
	append(2);
	writers_done++
}

/* Runs between any two steps of the first writer, which is suspended meanwhile. */
proctype handler() {
	byte lane, start, before;
	in_handler = true;
	append(3);
	d_step { in_handler = false; writers_done++ }
}

proctype second_writer() provided (!second_is_dead) {
	byte lane, start, before;
	append(4);
	second_is_done = true
}

proctype killer() {
	second_is_dead = true
}

/* One record at a time: copy it, then ask whether a writer had begun to overwrite it. */
inline drain(lane) {
	from = cursor[lane];
	do
	:: from >= head[lane] -> break
	:: from < head[lane] ->
		if
		:: flaw == CHECK_TAIL_BEFORE_COPY -> oldest = tail[lane]
		:: else
		fi;
		d_step { first = cell[AT(lane, from)]; before = records_before[AT(lane, from)] };
		second = cell[AT(lane, from + 1)];
		d_step {
			oldest = (flaw == CHECK_TAIL_BEFORE_COPY -> oldest : tail[lane]);
			if
			:: oldest > from -> from = oldest
			:: else ->
				assert(first != 0 && first == second); /* not torn */
				assert((read_ids & 1 << first) == 0); /* not seen before */
				assert((before - cursor_records[lane]) * SIZE == from - cursor[lane]);
				read_ids = read_ids | 1 << first;
				read++;
				missed = missed + before - cursor_records[lane];
				from = from + SIZE;
				cursor[lane] = from;
				cursor_records[lane] = before + 1
			fi;
			first = 0; second = 0; before = 0; oldest = 0
		}
	od
}

proctype reader() {
	byte from, oldest, first, second, before;
	drain(0);

	timeout; /* nobody else can take a step */
	assert(writers_done == 2 && (second_is_done || second_is_dead)); /* nobody waits */
	drain(0);
	drain(1);
	assert(written == read + missed + dropped)
}

init {
	c_code { now.flaw = (unsigned char)atoi(getenv("FLAW")); };
	atomic { run reader(); run first_writer(); run handler(); run second_writer(); run killer() }
}
