/* For `ld -r`: the collector's code as one piece with known ends, to leave it out of stacks. */
SECTIONS
{
	.text.ringprof 0 : {
		HIDDEN(linkage_code_start = .);
		*(ringprof_hot_code)
		*(.text .text.*)
		HIDDEN(linkage_code_end = .);
	}
	.data.ringprof_forwards 0 : {
		HIDDEN(forwards_start = .);
		*(ringprof_forwards)
		HIDDEN(forwards_end = .);
	}
}
