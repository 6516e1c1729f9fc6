/* Prints what --help leaves out of the table of settings: a row a line, with tabs between. */
#include "shm/settings/table.h"

#include <stdio.h>

static void print_proper_names(const struct setting_choice *choices)
{
	for (const struct setting_choice *choice = choices; choice && choice->word; choice++) {
		const struct setting_choice *first = choices;

		while (first->value != choice->value)
			first++;
		if (first == choice)
			printf("%s ", choice->word);
	}
}

int main(void)
{
	for (size_t i = 0; i < settings_table_rows; i++) {
		const struct setting *row = &settings_table[i];
		char variable[SETTING_VARIABLE_BYTES];

		setting_variable(row, variable);
		printf("--%s\t%s\t%s\t%s\t%s\t", row->item_name ? row->item_name : row->name,
		       row->argument ? row->argument : "", variable,
		       row->fallback ? row->fallback : "", row->accepts);
		print_proper_names(row->choices);
		putchar('\n');
	}
	return 0;
}
