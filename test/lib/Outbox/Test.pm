# All that a black-box test needs: "use Outbox::Test" loads the classes beside this file and
# imports Test::More, Outbox::Steps and Outbox::Wait.
package Outbox::Test;

use strict;
use warnings;

use parent 'Test::Builder::Module';

use JSON::PP;
use Outbox::Coordinator;
use Outbox::Listener;
use Outbox::Node;
use Outbox::Receiver;
use Outbox::Steps;
use Outbox::Wait;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT =
  (@Test::More::EXPORT, @Outbox::Steps::EXPORT, @Outbox::Wait::EXPORT, qw(decode_json slurp_file));

1;
