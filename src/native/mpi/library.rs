//! An MPI library, loaded at run time: Open MPI, one with MPICH's ABI, or one with MPI 5's.
//!
//! Their functions differ only in their handles, which are pointers or, in MPICH, 32-bit integers.
//! Both travel here as `usize`: on little-endian 64-bit machines an integer lies in the low half
//! of a register or of a zeroed word. Constants are from each library's `mpi.h`.

use std::ffi::{CStr, c_int, c_void};
use std::path::PathBuf;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};

use libloading::Library;

use crate::native::foreign::{open_first, symbol};
use crate::native::plan::ALIGNMENT;
use crate::native::{Settings, Vendor};
use crate::{Error, ErrorKind, Result};

type Handle = usize;
type Transfer =
    unsafe extern "C" fn(*mut c_void, c_int, Handle, c_int, c_int, Handle, *mut Request) -> c_int;
type Allreduce = unsafe extern "C" fn(
    *const c_void,
    *mut c_void,
    c_int,
    Handle,
    Handle,
    Handle,
    *mut Request,
) -> c_int;

/// An operation that has been started.
#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub(super) struct Request(Handle);

struct Constants {
    world: Handle,
    byte: Handle,
    unsigned_64: Handle,
    maximum: Handle,
    errors_return: Handle,
    status_ignore: usize,
    tag_bound_key: c_int,
    thread_funneled: c_int,
}

impl Constants {
    const MPICH: Self = Self {
        world: 0x4400_0000,
        byte: 0x4c00_010d,
        unsigned_64: 0x4c00_083e,
        maximum: 0x5800_0001,
        errors_return: 0x5400_0001,
        status_ignore: 1,
        tag_bound_key: 0x6440_0001,
        thread_funneled: 1,
    };
    const STANDARD: Self = Self {
        world: 0x101,
        byte: 0x247,
        unsigned_64: 0x259,
        maximum: 0x23,
        errors_return: 0x143,
        status_ignore: 0,
        tag_bound_key: 501,
        thread_funneled: 1024,
    };

    fn of(library: &Library) -> Result<Self> {
        let address = |name| {
            // SAFETY: only the variable's address is taken.
            unsafe { symbol::<*const c_void>(library, name) }.map(<*const _>::expose_provenance)
        };
        if has_standard_abi(library) {
            return Ok(Self::STANDARD);
        }
        let Ok(world) = address("ompi_mpi_comm_world") else { return Ok(Self::MPICH) };
        Ok(Self {
            world,
            byte: address("ompi_mpi_byte")?,
            unsigned_64: address("ompi_mpi_uint64_t")?,
            maximum: address("ompi_mpi_op_max")?,
            errors_return: address("ompi_mpi_errors_return")?,
            status_ignore: 0,
            tag_bound_key: 0,
            thread_funneled: 1,
        })
    }
}

/// Every MPI 5 library has the query. One with another ABI answers -1.
fn has_standard_abi(library: &Library) -> bool {
    let (mut major, mut minor) = (-1, -1);
    // SAFETY: the standard gives this type, and allows the call before `MPI_Init`.
    unsafe {
        type Query = unsafe extern "C" fn(*mut c_int, *mut c_int) -> c_int;
        symbol::<Query>(library, "MPI_Abi_get_version")
            .is_ok_and(|query| query(&raw mut major, &raw mut minor) == 0 && major > 0)
    }
}

/// Calls a function that is needed too seldom to be kept. The signature is the MPI standard's.
macro_rules! call {
    ($library:expr, $name:literal $(, $argument:expr => $type:ty)*) => {
        symbol::<unsafe extern "C" fn($($type),*) -> c_int>($library, $name).map(|function| function($($argument),*))
    };
}

/// This process's part in `MPI_COMM_WORLD`.
pub(super) struct World {
    library: &'static Library,
    constants: Constants,
    /// [`ALIGNMENT`] bytes, for messages too long for a 32-bit count.
    block: Handle,
    isend: Transfer,
    irecv: Transfer,
    iallreduce: Allreduce,
    test: unsafe extern "C" fn(*mut Request, *mut c_int, usize) -> c_int,
    pub(super) rank: u32,
    pub(super) size: u32,
    pub(super) highest_tag: u32,
}

impl World {
    /// Loads the library that the user names, or else the launcher's, and initialises it.
    pub(super) fn join(settings: &Settings) -> Result<Self> {
        load_cray_gpu_layer(settings.device_buffers);
        let names = settings.mpi_library.clone().map_or_else(library_names, |path| vec![path]);
        let library = open_first(&names).map_err(|cause| {
            Error::refused(format!("no MPI library was found: {cause}"))
                .hint("install MPICH or Open MPI, load its module, or name it with --mpi-library")
        })?;
        // SAFETY: each type is the one that the MPI standard gives the function.
        let mut world = unsafe {
            Self {
                library,
                isend: symbol(library, "MPI_Isend")?,
                irecv: symbol(library, "MPI_Irecv")?,
                iallreduce: symbol(library, "MPI_Iallreduce")?,
                test: symbol(library, "MPI_Test")?,
                constants: Constants::of(library)?,
                block: 0,
                rank: 0,
                size: 0,
                highest_tag: 0,
            }
        };
        world.initialise()?;
        Ok(world)
    }

    fn initialise(&mut self) -> Result<()> {
        // A second `MPI_Init` would abort the process.
        static HAS_STARTED: AtomicBool = AtomicBool::new(false);
        if HAS_STARTED.swap(true, Ordering::Relaxed) {
            return Err(Error::refused("MPI can start only once in a process, and it has"));
        }
        let (library, Constants { world, .. }) = (self.library, &self.constants);
        let (mut provided, mut rank, mut size, mut found, mut block) = (0, 0, 0, 0, 0);
        let mut bound: *const c_int = null_mut();
        // SAFETY: each pointer is to one value of the stated type, and `bound` is the library's own.
        unsafe {
            self.check(call!(library, "MPI_Init_thread", null_mut() => *mut c_void, null_mut() => *mut c_void,
                self.constants.thread_funneled => c_int, &raw mut provided => *mut c_int)?)?;
            self.check(call!(library, "MPI_Comm_set_errhandler", *world => Handle,
                self.constants.errors_return => Handle)?)?;
            self.check(
                call!(library, "MPI_Comm_rank", *world => Handle, &raw mut rank => *mut c_int)?,
            )?;
            self.check(
                call!(library, "MPI_Comm_size", *world => Handle, &raw mut size => *mut c_int)?,
            )?;
            self.check(call!(library, "MPI_Comm_get_attr", *world => Handle, self.constants.tag_bound_key => c_int,
                &raw mut bound => *mut *const c_int, &raw mut found => *mut c_int)?)?;
            self.check(call!(library, "MPI_Type_contiguous", ALIGNMENT as c_int => c_int,
                self.constants.byte => Handle, &raw mut block => *mut Handle)?)?;
            self.check(call!(library, "MPI_Type_commit", &raw mut block => *mut Handle)?)?;
            // The standard promises this much.
            self.highest_tag = bound.as_ref().map_or(32767, |&bound| bound as u32);
        }
        (self.rank, self.size, self.block) = (rank as u32, size as u32, block);
        Ok(())
    }

    fn check(&self, status: c_int) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: `text` provides more room than any library's `MPI_MAX_ERROR_STRING`.
        let cause = text(|start, length| unsafe {
            call!(self.library, "MPI_Error_string", status => c_int, start => *mut u8, length => *mut c_int)
        });
        Err(Error::new(ErrorKind::Failed, format!("MPI failed on rank {}: {cause}", self.rank)))
    }

    /// As in `MPICH Version: 4.0.2`.
    pub(super) fn version(&self) -> String {
        // SAFETY: `text` provides as much room as any `MPI_MAX_LIBRARY_VERSION_STRING`.
        let version = text(|start, length| unsafe {
            call!(self.library, "MPI_Get_library_version", start => *mut u8, length => *mut c_int)
        });
        let name = version.split(['\n', ',']).next().unwrap_or_default();
        name.split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Whether the library says that it cannot send from the vendor's GPUs. Not all can be asked.
    pub(super) fn denies_buffers_of(&self, vendor: Vendor) -> bool {
        let queries: &[&str] = match vendor {
            Vendor::Cuda => &["MPIX_Query_cuda_support"],
            Vendor::Hip => &["MPIX_Query_hip_support", "MPIX_Query_rocm_support"],
        };
        // Among all that is loaded, as a linked program would find them.
        let program = libloading::os::unix::Library::this().into();
        // SAFETY: these extensions of MPICH and Open MPI take nothing and return a flag.
        let answer = |name| unsafe {
            symbol::<unsafe extern "C" fn() -> c_int>(&program, name).ok().map(|query| query())
        };
        queries.iter().copied().find_map(answer) == Some(0)
    }

    /// # Safety
    ///
    /// The bytes, padded to [`ALIGNMENT`] past 2 GiB, stay readable until the request is done.
    pub(super) unsafe fn start_send(
        &self,
        start: *const u8,
        bytes: u64,
        to: u32,
        tag: u32,
    ) -> Result<Request> {
        // SAFETY: as the caller promises.
        unsafe { self.start(self.isend, start.cast_mut(), bytes, to, tag) }
    }

    /// # Safety
    ///
    /// As for a send, and nothing else touches the bytes until the request is done.
    pub(super) unsafe fn start_receive(
        &self,
        start: *mut u8,
        bytes: u64,
        from: u32,
        tag: u32,
    ) -> Result<Request> {
        // SAFETY: as the caller promises.
        unsafe { self.start(self.irecv, start, bytes, from, tag) }
    }

    unsafe fn start(
        &self,
        call: Transfer,
        start: *mut u8,
        bytes: u64,
        peer: u32,
        tag: u32,
    ) -> Result<Request> {
        let too_long = |_| Error::refused(format!("MPI cannot count a message of {bytes} bytes"));
        let (count, unit) = match c_int::try_from(bytes) {
            Ok(count) => (count, self.constants.byte),
            Err(_) => (c_int::try_from(bytes.div_ceil(ALIGNMENT)).map_err(too_long)?, self.block),
        };
        let (mut request, world) = (Request::default(), self.constants.world);
        // SAFETY: the caller vouches for the buffer.
        let status = unsafe {
            call(start.cast(), count, unit, peer as c_int, tag as c_int, world, &raw mut request)
        };
        self.check(status).map(|()| request)
    }

    /// Starts to find the greatest of each word over all ranks.
    ///
    /// # Safety
    ///
    /// Both arrays stay in place, untouched, until the request is done.
    pub(super) unsafe fn start_maximum<const N: usize>(
        &self,
        own: *const [u64; N],
        greatest: *mut [u64; N],
    ) -> Result<Request> {
        let Constants { unsigned_64, maximum, world, .. } = self.constants;
        let mut request = Request::default();
        // SAFETY: the caller vouches for the arrays.
        let status = unsafe {
            (self.iallreduce)(
                own.cast(),
                greatest.cast(),
                N as c_int,
                unsigned_64,
                maximum,
                world,
                &raw mut request,
            )
        };
        self.check(status).map(|()| request)
    }

    /// For a request that this world returned. It stays done once it is.
    pub(super) fn is_done(&self, request: &mut Request) -> Result<bool> {
        let mut done = 0;
        // SAFETY: the library replaces a finished request with its null request, which it accepts.
        let status = unsafe { (self.test)(request, &raw mut done, self.constants.status_ignore) };
        self.check(status).map(|()| done != 0)
    }

    /// Waits for all ranks to do the same. No other call may follow.
    pub(super) fn leave(&self) {
        let mut block = self.block;
        // SAFETY: the pointer is to one handle, of a type that this world made.
        unsafe {
            drop(call!(self.library, "MPI_Type_free", &raw mut block => *mut Handle));
            drop(call!(self.library, "MPI_Finalize"));
        }
    }

    /// Ends every process of the job with exit status 1.
    pub(super) fn abort(&self) {
        // SAFETY: takes no pointer.
        drop(unsafe {
            call!(self.library, "MPI_Abort", self.constants.world => Handle, 1 => c_int)
        });
    }
}

/// The text that `write` puts in a buffer of 8 KiB.
fn text(write: impl FnOnce(*mut u8, *mut c_int) -> Result<c_int>) -> String {
    let (mut buffer, mut length) = ([0; 8193], 0);
    drop(write(buffer.as_mut_ptr(), &raw mut length));
    CStr::from_bytes_until_nul(&buffer).unwrap_or_default().to_string_lossy().into_owned()
}

/// The first of these variables that holds a number.
pub(super) fn launcher_number(variables: &[&str]) -> Option<u32> {
    variables.iter().find_map(|variable| std::env::var(variable).ok()?.parse().ok())
}

/// With GPU support enabled, Cray MPICH's `MPI_Init` aborts unless its GPU transport layer (GTL)
/// is already loaded. If none is found, that abort tells the user so.
fn load_cray_gpu_layer(vendor: Option<Vendor>) {
    if launcher_number(&["MPICH_GPU_SUPPORT_ENABLED"]) == Some(1) {
        let vendors = vendor.map_or(vec![Vendor::Cuda, Vendor::Hip], |vendor| vec![vendor]);
        let name =
            |vendor: Vendor| vendor.pick("libmpi_gtl_cuda.so.0", "libmpi_gtl_hsa.so.0").into();
        drop(open_first(&vendors.into_iter().map(name).collect::<Vec<_>>()));
    }
}

/// Both families may be installed, and a library works only under a launcher that speaks its
/// protocol. MPICH's launcher speaks PMI, and Open MPI's PMIx.
fn library_names() -> Vec<PathBuf> {
    let open_mpi = ["libmpi.so.40"].as_slice();
    let mpich = [
        "libmpi.so.12",
        "libmpich.so.12",
        "libmpi_cray.so.12",
        "libmpi_gnu_123.so.12",
        "libmpi_gnu_91.so.12",
        "libmpi_cray.so",
    ]
    .as_slice();
    let families = match launcher_number(&["OMPI_COMM_WORLD_RANK", "PMIX_RANK"]) {
        Some(_) => [open_mpi, mpich],
        None => [mpich, open_mpi],
    };
    let names = families.concat().into_iter().chain(["libmpi_abi.so.1", "libmpi.so"]);
    names.map(PathBuf::from).collect()
}
