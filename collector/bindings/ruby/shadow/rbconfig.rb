# frozen_string_literal: true

# RUBYOPT can't name ringprof_boot.rb by a path with a blank. It then asks for rbconfig, and RUBYLIB
# puts this folder first. A Ruby that has lost RUBYLIB gets the real library, and comes to no harm.
folder = File.realpath(File.dirname(__FILE__))
$LOAD_PATH.delete_if { |entry| File.identical?(entry, folder) }
require 'rbconfig'
require File.join(File.dirname(folder), 'ringprof_boot.rb')
